"""Which of a file's columns are inputs, answers and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.errors import DataError
from harness.rows import find_name
from harness.target.base import suggestion
from harness.target.data import Data


@dataclass(frozen=True)
class Roles:
    inputs: dict[str, str]
    """From the model's name to the file's, in the order of sending."""
    expected: dict[str, str | list[str]]
    """For each output, its column or the columns of its vector."""
    label: str | None
    text: list[str]
    row_name: str | None = None

    @property
    def in_use(self) -> set[str]:
        answers = [n for names in self.expected.values() for n in _listed(names)]
        return {*self.inputs.values(), *answers, *filter(None, [self.label])}


def roles(spec: Data, names: Sequence[str]) -> Roles:
    """Names match whatever their case and spacing."""

    def column(wanted: str, key: str, among: Sequence[str] = names) -> str:
        if (name := find_name(wanted, among)) is None:
            advice = suggestion(wanted, among)
            raise DataError(f"{spec.file} has no column {wanted!r}, which `{key}` names; {advice}")
        return name

    expected: dict[str, str | list[str]] = {
        output: column(wanted, "expected")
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
            raise DataError(f"`rename` gives two columns of {spec.file} the name {theirs!r}")
    if spec.columns:
        inputs = {name: inputs[column(name, "columns", list(inputs))] for name in spec.columns}
    if not inputs:
        raise DataError(f"{spec.file} has no input column left among {', '.join(names[:30])}")
    return Roles(inputs, expected, label, text, row_name)


def _by_output(
    expected: str | tuple[str, ...] | Mapping[str, str | tuple[str, ...]] | None,
) -> Mapping[str, str | tuple[str, ...]]:
    if isinstance(expected, Mapping):
        return {name: columns for name, columns in expected.items() if columns}
    return {expected if isinstance(expected, str) else "expected": expected} if expected else {}


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names
