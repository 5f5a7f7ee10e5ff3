"""Which columns go into which V2 input tensor."""

import math
from collections.abc import Sequence

from harness.codecs.tensors import Tensor, convert, datatype_of
from harness.errors import TargetError
from harness.rows import Array, Rows, concatenate, find_name
from harness.target.data import Input, Missing

_OVERRIDE = "or set `inputs` in [[data]]"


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
    by_column = {found[spec.name]: spec for spec in inputs}
    if len(inputs) == 1 and None in by_column:
        return None
    if absent := [name for name, column in found.items() if column is None]:
        raise TargetError(
            f"the model takes {', '.join(absent)}, but the rows have {', '.join(rows.names[:30])}; "
            f"map a column with `rename`, {_OVERRIDE}"
        )
    if extra := [name for name in rows.names if name not in by_column]:
        raise TargetError(
            f"the model takes no {', '.join(extra[:30])}; name such columns under `expected`, "
            f"`label` or `ignore`, {_OVERRIDE}"
        )
    return {name: by_column[name] for name in rows.names}


def input_tensors(
    rows: Rows, inputs: Sequence[Input] = (), conventions: Missing | None = None, *, null: bool
) -> list[Tensor]:
    """The rows as the tensors that `inputs` describe. `null` says that the encoding has one."""
    inputs = inputs or own_inputs(rows)
    matched = match_columns(rows, inputs)
    if matched is None:
        return [_fit(inputs[0], matrix(rows, inputs[0].datatype, conventions, null=null))]
    return [
        _fit(spec, convert(name, rows.columns[name], spec.datatype, conventions, null=null))
        for name, spec in matched.items()
    ]


def matrix(rows: Rows, datatype: str, conventions: Missing | None = None, *, null: bool) -> Array:
    """All columns side by side. A lone column of tensors keeps its shape."""
    columns = [convert(n, c, datatype, conventions, null=null) for n, c in rows.columns.items()]
    if len(columns) == 1 and columns[0].ndim > 1:
        return columns[0]
    flat = [column.reshape(len(rows), math.prod(column.shape[1:])) for column in columns]
    return concatenate(flat, axis=1)


def _fit(spec: Input, values: Array) -> Tensor:
    if not spec.shape:
        return Tensor(spec.name, spec.datatype, values)
    wanted, have = spec.shape[1:], values.shape[1:]
    size, fixed = math.prod(have), math.prod(d for d in wanted if d != -1)
    if len(wanted) == len(have) and all(w in (-1, h) for w, h in zip(wanted, have, strict=True)):
        row_shape = have
    elif wanted.count(-1) <= 1 and sum(d != 1 for d in have) <= 1 and fixed > 0:
        # Only a flat row is folded: reshaping an image would scramble its pixels.
        row_shape = tuple(size // fixed if d == -1 else d for d in wanted)
    else:
        row_shape = (-1,)
    if math.prod(row_shape) != size:
        raise TargetError(
            f"input {spec.name!r} has shape {list(spec.shape)}, batch first, but a row holds "
            f"{list(have) or 'one value'}; name columns that are not inputs under `expected`, "
            f"`label` or `ignore`, {_OVERRIDE}"
        )
    return Tensor(spec.name, spec.datatype, values.reshape(len(values), *row_shape))
