"""Which of a file's columns are inputs, answers and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness.codecs.paths import split_path
from harness.rows import data_error, find_name
from harness.target.base import suggestion
from harness.target.data import Data, ending


@dataclass(frozen=True)
class Roles:
    inputs: dict[str, str]
    """From the model's name to the file's, in the order of sending."""
    expected: dict[str, str | list[str]]
    """For each output, its column or the columns of its vector."""
    label: str | None
    text: list[str]
    row_name: str | None = None
    steps: dict[str, str] = field(default_factory=dict)
    """For an output that is only a part of its column, the path to it."""

    @property
    def answers(self) -> set[str]:
        """The columns of the expected answers and the label."""
        expected = [n for names in self.expected.values() for n in _listed(names)]
        return {*expected, *filter(None, [self.label])}

    @property
    def in_use(self) -> set[str]:
        return {*self.inputs.values(), *self.answers}


def roles(spec: Data, names: Sequence[str]) -> Roles:
    """Names match whatever their case and spacing."""
    spec = _fitted(spec, names) if spec.borrowed else spec

    def column(wanted: str, key: str, among: Sequence[str] = names) -> str:
        if (name := find_name(wanted, among)) is None:
            advice = suggestion(wanted, among)
            if ending(spec.file) == ".xlsx" and not spec.sheet:
                advice += " (this is the first sheet; `sheet` in [[data]] names another)"
            raise data_error(f"{spec.file} has no column {wanted!r}, which `{key}` names; {advice}")
        return name

    paths = {
        output: split
        for output, wanted in _by_output(spec.expected).items()
        if isinstance(wanted, str) and not find_name(wanted, names)
        if (split := split_path(wanted, names))
    }
    expected: dict[str, str | list[str]] = {
        output: column(paths[output][0] if output in paths else wanted, "expected")
        if isinstance(wanted, str)
        else [column(name, "expected") for name in wanted]
        for output, wanted in _by_output(spec.expected).items()
    }
    label = column(spec.label, "label") if spec.label else None
    text = [column(name, "text") for name in spec.text]
    others = Roles({}, expected, label, text).in_use | {column(n, "ignore") for n in spec.ignore}
    row_name = column(spec.row_name, "row_name") if spec.row_name else None
    others |= {row_name or ""}
    renamed = {column(name, "rename"): theirs for name, theirs in spec.rename.items()}
    inputs: dict[str, str] = {}
    for name in (name for name in names if name not in others):
        theirs = renamed.get(name, name)
        if inputs.setdefault(theirs, name) != name:
            raise data_error(f"`rename` gives two columns of {spec.file} the name {theirs!r}")
    if spec.columns:
        inputs = {name: inputs[column(name, "columns", list(inputs))] for name in spec.columns}
    if not inputs:
        raise data_error(f"{spec.file} has no input column left among {', '.join(names[:30])}")
    steps = {output: rest for output, (_, rest) in paths.items()}
    return Roles(inputs, expected, label, text, row_name, steps)


def _fitted(spec: Data, names: Sequence[str]) -> Data:
    """Without the keys whose columns the file lacks. To lack part of a list is still an error."""

    def has(name: str | None) -> bool:
        return bool(name and (find_name(name, names) or split_path(name, names)))

    expected = _by_output(spec.expected)
    rename = {ours: theirs for ours, theirs in spec.rename.items() if has(ours)}
    return spec.model_copy(
        update={
            "expected": {k: v for k, v in expected.items() if any(map(has, _listed(v)))},
            "label": spec.label if has(spec.label) else None,
            "row_name": spec.row_name if has(spec.row_name) else None,
            "ignore": tuple(filter(has, spec.ignore)),
            "text": tuple(filter(has, spec.text)),
            "rename": rename,
            "columns": spec.columns if rename or any(map(has, spec.columns)) else (),
        }
    )


def _by_output(
    expected: str | tuple[str, ...] | Mapping[str, str | tuple[str, ...]] | None,
) -> Mapping[str, str | tuple[str, ...]]:
    if isinstance(expected, Mapping):
        return {name: columns for name, columns in expected.items() if columns}
    return {expected if isinstance(expected, str) else "expected": expected} if expected else {}


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
