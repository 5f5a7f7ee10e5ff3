"""The text of a new target file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness._util.text import sanitize
from harness._util.toml_text import assignment, comment
from harness.init.address import Keys

EXPLANATIONS = {
    "model": "The model's name on the server.",
    "outputs": "The outputs to judge.",
    "max_batch": "The most rows that the server answered in one request, in good time.",
    "named_columns": "The answers changed when the columns were reordered, so their order counts.",
    "encodings": "The form in which the server took the rows.",
    "request_path": "Where the rows go in a request.",
    "request_fields": "Sent with every request, beside the rows.",
    "column_paths": "Where each of these columns goes, below `request_path`.",
    "reply_format": "The format of the replies.",
    "reply_path": "Where the answers are in a reply.",
    "ready_path": "A route that gives 200 when the server is ready.",
    "service": "A bare component, without Seldon's external API.",
    "auth": "Secrets are read from these environment variables.",
    "expected": "The right answers. They are not sent.",
    "output": "The output that predicts the label.",
    "label": "The truth, for accuracy. It is not sent.",
    "columns": "The inputs, as the model names and orders them. Other columns are not sent.",
    "rename": "From a column's name in the file to the model's name for it.",
    "text": "To the model these are text, even where they look like numbers.",
    "inputs": "The tensors to send, in place of those in the model's metadata.",
    "batch_axis": "No axis counts rows, so each request is one row and batches are not checked.",
    "parameters": "Sent with every request.",
    "lines": "The file has no header, and each line is a value for this input.",
    "tolerance": "The server's own answers moved by about a fifth of this when batched otherwise.",
    "dialect": "The form of its streams. MLServer's and Triton's cannot read each other.",
    "only": "Every prediction goes through the stream. A row's answer is its events, in order.",
    "join_text": "The events are pieces of one text, and that text is the row's answer.",
    "data": "The expected answers are those of the plain call, so the stream's rows have none.",
}
_DATA_OUTPUTS = "The datatypes and shapes of the expected answers, which the file leaves out."
_TOP_OPTIONS = {
    "max_batch": "256          # the most rows in one request",
    "deterministic": "false    # for a model whose answers are random",
    "rowwise": "false          # for a model whose rows affect each other",
}
_DATA_OPTIONS = {
    "expected": '"expected"    # the right answers; without them, only consistency is checked',
    "label": '"label"          # the column that holds the truth, for accuracy',
    "ignore": '["id"]          # columns that are not inputs',
}
_TABLES = ("endpoints", "data", "stream", "accuracy", "tolerance")
_TOLERANCE = """\
# [tolerance]                # how far an answer may be from the right one
# rtol = 1e-5
# atol = 1e-6"""
_ENDING = """
# [latency]                  # adds a short load test to the checks
# objectives = ["p99<100ms"]
# rate = 20
"""


def render(
    table: Keys,
    folder: Path,
    about_model: Sequence[str],
    about_rows: str,
    suggested_stream: Keys | None = None,
    evidence: Sequence[str] = (),
) -> str:
    """Paths in `table` are written relative to `folder`."""
    top = {key: value for key, value in table.items() if key not in _TABLES}
    lines = ["# Written by `harness init`. Paths are relative to this file."]
    lines += [line for text in about_model for line in comment(text)]
    if evidence:
        lines += ["#", *(f"# {' '.join(sanitize(line).splitlines())}" for line in evidence)]
    lines += ["", *_keys(top, folder, _TOP_OPTIONS)]
    for endpoint in table["endpoints"]:
        lines += ["", "[[endpoints]]", *_keys(endpoint, folder, {})]
    lines += ["", *comment(about_rows)]
    for data in table.get("data", ()):
        lines += ["[[data]]", *_keys(data, folder, _DATA_OPTIONS)]
    if "data" not in table:
        lines += ["# [[data]]", '# file = "rows.csv"']
    if "accuracy" in table:
        lines += ["", "[accuracy]", *_keys(table["accuracy"], folder, {})]
    if "stream" in table:
        lines += ["", "[stream]", *_keys(table["stream"], folder, {})]
    elif suggested_stream:
        lines += ["", "# [stream]                   # adds the checks of streamed replies"]
        lines += [f"# {assignment(key, value)}" for key, value in suggested_stream.items()]
    if "tolerance" in table:
        lines += ["", *comment(EXPLANATIONS["tolerance"]), "[tolerance]"]
        lines += _keys(table["tolerance"], folder, {})
    else:
        lines += ["", _TOLERANCE]
    return "\n".join(lines) + "\n" + _ENDING


def _keys(table: Keys, folder: Path, options: dict[str, str]) -> Iterator[str]:
    for key, value in table.items():
        is_tensors = "file" in table and key == "outputs"
        yield from comment(_DATA_OUTPUTS if is_tensors else EXPLANATIONS.get(key, ""))
        yield assignment(key, _relative(value, folder))
    yield from (f"# {key} = {example}" for key, example in options.items() if key not in table)


def _relative(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _relative(inner, folder) for key, inner in value.items()}
    if not isinstance(value, Path):
        return value
    if value.is_absolute() and not value.is_relative_to(folder.absolute()):
        return str(value)
    return os.path.relpath(value.parent.resolve() / value.name, folder.resolve())
