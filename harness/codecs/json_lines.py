"""A reply streamed as JSON lines, each of which answers the next row or rows. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from harness._util.text import counted, sanitize
from harness.codecs import strict_json
from harness.errors import MalformedReply
from harness.target.model import Limits


def parse(chunks: Iterable[bytes], limits: Limits) -> Iterator[Any]:
    """Each line, once it is whole. Blank lines are keep-alives, and the last needs no newline."""
    pending = bytearray()
    for chunk in chunks:
        ended, newline, rest = chunk.rpartition(b"\n")
        if newline:
            for line in filter(bytes.strip, (bytes(pending) + ended).split(b"\n")):
                yield strict_json.parse(line, limits)
            pending.clear()
        pending += rest
    if pending.strip():
        yield strict_json.parse(bytes(pending), limits)


def is_error(line: Any) -> bool:
    return isinstance(line, dict) and bool(line.get("error"))


def join(lines: Sequence[Any], labels: Sequence[str], path: str | None) -> list[Any]:
    """One answer for each of `labels`, in their order."""
    known = set(labels)
    parts = [_by_row(_answers_in(line, path), known) for line in lines]
    by_label = {
        label: answer for part in parts if isinstance(part, dict) for label, answer in part.items()
    }
    answers = [answer for part in parts for answer in _rows_of(part, known)]
    if len(answers) != len(labels) == len(parts) and not any(isinstance(p, dict) for p in parts):
        return parts  # each line is one row's list of values
    if len(answers) != len(labels):
        raise MalformedReply.because(
            f"the stream ended after {counted(len(answers), 'answer')} for "
            f"{counted(len(labels), 'row')}"
        )
    return [by_label[label] for label in labels] if by_label.keys() == known else answers


def _answers_in(line: Any, path: str | None) -> Any:
    if is_error(line):
        raise MalformedReply.because(
            "the stream ended in an error", sanitize(str(line["error"]), 160), code="stream-failed"
        )
    if path is None:
        path = "predictions" if isinstance(line, dict) and "predictions" in line else ""
    for key in filter(None, path.split(".")):
        if not isinstance(line, dict) or key not in line:
            raise MalformedReply.because(f"a line has no `{path}`", sanitize(repr(line), 160))
        line = line[key]
    return line


def _is_labelled(part: Any, labels: set[str]) -> bool:
    return isinstance(part, dict) and all(key in labels or key.isdecimal() for key in part)


def _by_row(part: Any, labels: set[str]) -> Any:
    """A frame in the orient `dict` or `split` as one record per row. Anything else as it is."""
    if not isinstance(part, dict) or _is_labelled(part, labels):
        return part
    try:
        if {"columns", "data"} <= part.keys():
            rows = [dict(zip(part["columns"], row, strict=True)) for row in part["data"]]
            return dict(zip(map(str, part.get("index", range(len(rows)))), rows, strict=True))
        if all(_is_labelled(column, labels) for column in part.values()):
            first = next(iter(part.values()))
            return {label: {name: part[name][label] for name in part} for label in first}
    except (TypeError, ValueError, KeyError):
        raise MalformedReply.because(
            "a line holds an uneven frame", sanitize(repr(part), 160)
        ) from None
    return part


def _rows_of(part: Any, labels: set[str]) -> list[Any]:
    """Answers by label or by number, a list of answers, or else one row's answer."""
    if _is_labelled(part, labels):
        numbered = [str(row) for row in range(len(part))]
        return [part[key] for key in (numbered if part.keys() == set(numbered) else part)]
    return part if isinstance(part, list) else [part]
