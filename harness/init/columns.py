"""The `[[data]]` for a user's own file: how to read it, and which columns are inputs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import orjson

from harness._util.text import sanitize
from harness.data import DataFile
from harness.data.formats import format_of
from harness.data.formats.base import read_lines
from harness.data.formats.cells import is_number
from harness.data.formats.folder import CONTENT
from harness.data.formats.header import find_header
from harness.data.roles import roles
from harness.errors import DataError, HarnessError
from harness.init.address import Keys
from harness.init.discovery.base import Description, Discovery, Feature
from harness.init.discovery.example import Example
from harness.reasons import Reason
from harness.rows import cells, find_name, plain_name
from harness.target import validated
from harness.target.data import Data, ending

_TOP_LINES = 200
_MOST_TEXTS = 600
_ROLES = ("expected", "label")
_IF_LINES = "if each line is one input and there is no header, give its name with --lines"


def describe_file(
    given: Keys, about: Description, example: Example | None = None
) -> tuple[Keys, str]:
    """`given` holds the file and whatever the user said of it. Also gives a sentence about it."""
    spec = validated(Data, given)
    needed = [feature for feature in about.features if not feature.optional]
    said = f"The rows come from {spec.file.name}."
    match format_of(spec):
        case "folder":
            return given | _for_folder(spec, needed, about), said
        case "perf-analyzer":
            return given | _for_perf_analyzer(spec, about), said
        case "lines" | "v2-requests":
            return given, said
        case "log":
            file = DataFile(spec)
            inputs = [name for name in file.roles.inputs if name not in _ROLES]
            return _with_roles(given, inputs, about.features), ". ".join(file.notes) + "."
        case "delimited":
            if not given.keys() - {"file", "encoding"} and (
                name := _lines_input(spec, needed, example)
            ):
                return given | {"lines": name}, said
            names = _header(spec)
            if len(names) == 1 and not find_name(names[0], [feature.name for feature in needed]):
                said += f" Its header is {sanitize(repr(names[0]), 80)}; {_IF_LINES}."
        case _:
            file = DataFile(spec)
            if file.recording:
                return given, said
            names = file.table.names
    return _with_roles(given, list(roles(spec, names).inputs), about.features), said


def describe_texts(
    given: Keys, kind: type[Discovery], scratch: Path, seed: int
) -> tuple[Keys, str]:
    """As `describe_file`, for a route that takes text. Any rows made of texts go in `scratch`."""
    is_plain = ending(given["file"]) == ".txt"
    data, said = describe_file(given, Description(features=[Feature("text", "BYTES")] * is_plain))
    first = DataFile(validated(Data, data)).first(_MOST_TEXTS)
    if first is None or first.expected or len(first.rows.names) > 1:
        return data, said
    texts = [text for text in cells(*first.rows.columns.values()) if isinstance(text, str)]
    if not (rows := kind.rows_from_texts(texts, seed)):
        return data, said
    (file := scratch / "rows.jsonl").write_bytes(b"".join(orjson.dumps(r) + b"\n" for r in rows))
    return {
        "file": file
    }, f"{len(rows)} rows were made of the texts in {given['file'].name} (seed {seed})."


def other_readings(data: Keys, names: Sequence[str]) -> Iterator[Keys]:
    """Keys to try if the rows are refused or misanswered as they stand."""
    plain = list(dict.fromkeys(map(plain_name, names)))
    if len(plain) == len(names) and plain != list(names):
        yield {"columns": plain}
    if data["file"].is_dir():
        yield {"text": [CONTENT]}


def _with_roles(given: Keys, free: list[str], features: Sequence[Feature]) -> Keys:
    table = dict(given)
    taken = {f.name: column for f in features if (column := find_name(f.name, free))}
    for key in _ROLES:
        name = find_name(key, free)
        if name and key not in table and name not in taken.values():
            table[key] = name
            free.remove(name)
    needed = [feature for feature in features if not feature.optional]
    if taken and all(feature.name in taken for feature in needed) and list(taken) != free:
        table["columns"] = list(taken)
    text = [taken[f.name] for f in features if f.datatype == "BYTES" and f.name in taken]
    if not taken and _is_one_text(needed):
        text = free  # A lone input that matches no column takes them all.
    return table | ({"text": text} if text else {})


def _is_one_text(needed: Sequence[Feature]) -> bool:
    return [feature.datatype for feature in needed] == ["BYTES"]


def _header(spec: Data) -> list[str]:
    """Read without the cells, since their types depend on the keys that are still to be chosen."""
    try:
        top = list(islice(read_lines(spec), (spec.header_line or 0) + _TOP_LINES))
        return [name for name in find_header(top, spec).names if name]
    except DataError:
        return DataFile(spec).table.names  # This words the error as every command does.


def _lines_input(spec: Data, needed: Sequence[Feature], example: Example | None) -> str | None:
    """The input that each line of a .txt file is for, if the file has no header."""
    if spec.file.suffix.lower() != ".txt" or (needed and not _is_one_text(needed)):
        return None
    top = list(islice((line.strip() for line in read_lines(spec) if line.strip()), 2))
    names = [cell.strip('" ') for cell in re.split("[\t;,|]", top[0])] if top else []
    if not top or any(find_name(name, names) for name in (*_ROLES, *(f.name for f in needed))):
        return None
    if needed and "\t" not in top[0]:
        return needed[0].name
    with suppress(DataError):
        if len(DataFile(spec).table.names) > 1 or is_number(top[-1]):
            return None
    if example and "\t" not in top[0]:
        return None if example.columns(names) else "text"
    raise HarnessError(
        Reason(
            "unclear-header-line",
            f"cannot tell whether {spec.file} starts with column names",
            advice=f"if it does, add --header-line 1, and {_IF_LINES}",
        )
    )


def _for_folder(spec: Data, needed: Sequence[Feature], about: Description) -> Keys:
    if len(needed) != 1 or _is_one_text(needed):
        return {}
    (feature,) = needed
    if feature.datatype == "UINT8" and feature.shape in ((), (-1,)):
        return {"inputs": [tensor.as_keys() for tensor in about.inputs]}
    raise HarnessError(
        Reason(
            "rows-do-not-fit",
            f"the model takes {sanitize(repr(feature.name), 80)} as {feature.datatype} "
            f"{list(feature.shape)}, so it wants pixels or other numbers, but {spec.file} holds "
            "files. The harness does not decode or resize pictures: prepare them as in training, "
            "save them under the input's name with numpy.savez, and give that file to --data",
        )
    )


def _for_perf_analyzer(spec: Data, about: Description) -> Keys:
    """The file has no datatypes, which base64 needs, and its answers are often flat."""
    outputs = {"outputs": [tensor.as_keys() for tensor in about.outputs]}
    try:
        has_answers = bool(DataFile(spec).roles.expected)
    except DataError:
        keys = {"inputs": [tensor.as_keys() for tensor in about.inputs]} | outputs
        return {key: tensors for key, tensors in keys.items() if tensors}
    shapes = [tensor.shape for tensor in about.outputs if tensor.shape]
    is_folded = any(len(shape[1:] if shape[0] == -1 else shape) > 1 for shape in shapes)
    return outputs if has_answers and is_folded else {}
