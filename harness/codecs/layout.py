"""Which columns go into which V2 input tensor."""

import math
from collections.abc import Sequence

from harness.codecs.tensors import Tensor, convert, datatype_of, refuse_where
from harness.errors import TargetError
from harness.reasons import Reason
from harness.rows import Array, Rows, concatenate, find_name, lacks_value
from harness.target.data import Input, Missing

_OVERRIDE = "or set `inputs` in [[data]]"
NO_BATCH_AXIS = "put batch_axis = false at the top of the target file"


def lacks_batch(spec: Input) -> bool:
    return bool(spec.shape and spec.shape[0] not in (-1, 1))


def own_inputs(rows: Rows) -> list[Input]:
    """For a model that declares nothing: plain numbers as one matrix, else a tensor per column."""
    if len(rows.names) > 1 and all(c.ndim == 1 and is_numeric(c) for c in rows.columns.values()):
        return [Input.model_validate({"name": "input-0", "datatype": common_datatype(rows)})]
    return [
        Input.model_validate({"name": name, "datatype": datatype_of(column)})
        for name, column in rows.columns.items()
    ]


def is_numeric(column: Array) -> bool:
    return column.dtype.kind in "iuf"


def common_datatype(rows: Rows) -> str:
    datatypes = {datatype_of(column) for column in rows.columns.values()}
    return datatypes.pop() if len(datatypes) == 1 else "FP64"


def match_columns(rows: Rows, inputs: Sequence[Input]) -> dict[str, Input] | None:
    """The input for each column, in the rows' order. None if all go into one matrix."""
    found = {spec.name: find_name(spec.name, rows.names) for spec in inputs}
    inputs = [spec for spec in inputs if found[spec.name] or not spec.optional]
    by_column = {found[spec.name]: spec for spec in inputs}
    if len(inputs) == 1 and None in by_column:
        return None
    if absent := [spec.name for spec in inputs if found[spec.name] is None]:
        raise TargetError(
            Reason(
                "rows-do-not-fit",
                f"the model takes {', '.join(absent)}, but the rows have "
                f"{', '.join(rows.names[:30])}",
                advice=f"map a column with `rename`, {_OVERRIDE}, where an input can be `optional`",
            )
        )
    if extra := [name for name in rows.names if name not in by_column]:
        raise TargetError(
            Reason(
                "rows-do-not-fit",
                f"the model takes no {', '.join(extra[:30])}",
                advice=f"name such columns under `expected`, `label` or `ignore`, {_OVERRIDE}",
            )
        )
    return {name: by_column[name] for name in rows.names}


def input_tensors(
    rows: Rows,
    inputs: Sequence[Input] = (),
    conventions: Missing | None = None,
    *,
    null: bool,
    batch_axis: bool = True,
) -> list[Tensor]:
    """The rows as the tensors that `inputs` describe. `null` says that the encoding has one.

    Without `batch_axis` there is one row, and the tensors are its own values.
    """
    inputs = inputs or own_inputs(rows)
    matched = match_columns(rows, inputs)
    if matched is None:
        spec = next(spec for spec in inputs if not spec.optional)
        values = [(spec, matrix(rows, spec.datatype, conventions, null=null))]
    else:
        values = [
            (spec, convert(name, rows.columns[name], spec.datatype, conventions, null=null))
            for name, spec in matched.items()
            if _is_sent(spec, name, rows.columns[name])
        ]
    fit = _fit_batch if batch_axis else _fit_row
    return [Tensor(s.name, s.datatype, fit(s, array), s.parameters) for s, array in values]


def _is_sent(spec: Input, name: str, column: Array) -> bool:
    if spec.optional:
        return not lacks_value(column).all()
    takes_several = spec.datatype != "BYTES" and any(size != 1 for size in (spec.shape or ())[1:])
    if takes_several and column.dtype == object and column.ndim == 1:
        why = "not a tensor; if the model does without, make it `optional` under `inputs`"
        refuse_where(lacks_value(column), name, column, why)
    return True


def matrix(rows: Rows, datatype: str, conventions: Missing | None = None, *, null: bool) -> Array:
    """All columns side by side. A lone column of tensors keeps its shape."""
    columns = [convert(n, c, datatype, conventions, null=null) for n, c in rows.columns.items()]
    if len(columns) == 1 and columns[0].ndim > 1:
        return columns[0]
    flat = [column.reshape(len(rows), math.prod(column.shape[1:])) for column in columns]
    return concatenate(flat, axis=1)


def _fit_batch(spec: Input, values: Array) -> Array:
    if not spec.shape:
        return values
    if (shape := _fitted(spec.shape[1:], values.shape[1:])) is None:
        raise _misfit(spec, values, ", batch first", "; if it has no batch axis, " + NO_BATCH_AXIS)
    return values.reshape(len(values), *shape)


def _fit_row(spec: Input, values: Array) -> Array:
    have = values.shape[1:]
    # Metadata that declares no shape reads as [] too, so only a single value is taken for rank 0.
    if spec.shape is None or (not spec.shape and values.size != 1):
        return values.reshape(have)
    # A model without a batch axis may still want an axis in front, as in [1, 3, 224, 224].
    shape = _fitted(spec.shape, (1, *have) if len(spec.shape) == len(have) + 1 else have)
    if shape is None:
        raise _misfit(spec, values)
    return values.reshape(shape)


def _fitted(wanted: tuple[int, ...], have: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape, like `wanted`, that one row takes."""
    if len(wanted) == len(have) and all(w in (-1, h) for w, h in zip(wanted, have, strict=True)):
        return have
    size, fixed = math.prod(have), math.prod(d for d in wanted if d != -1)
    # Only a flat row is folded: reshaping an image would scramble its pixels.
    if wanted.count(-1) > 1 or sum(d != 1 for d in have) > 1 or not fixed:
        return None
    folded = tuple(size // fixed if d == -1 else d for d in wanted)
    return folded if math.prod(folded) == size else None


def _misfit(spec: Input, values: Array, reading: str = "", advice: str = "") -> TargetError:
    return TargetError(
        Reason(
            "rows-do-not-fit",
            f"input {spec.name!r} has shape {list(spec.shape or ())}{reading}, but a row holds "
            f"{list(values.shape[1:]) or 'one value'}",
            advice="name columns that are not inputs under `expected`, `label` or `ignore`, "
            f"{_OVERRIDE}{advice}",
        )
    )
