"""The folder of a trained taxi model, which any reference server can host."""

import os
from pathlib import Path

from harness.errors import HarnessError
from harness.reasons import Reason

# Each file, with the offset and the bytes that mark its format.
FILES = {
    "model.tflite": (4, b"TFL3"),
    "preprocessing.json": (0, b"{"),
    "raw.parquet": (0, b"PAR1"),
    "encoded.parquet": (0, b"PAR1"),
}


def checked_artifact(path: str) -> Path:
    """The absolute path of a folder that the user named, if it holds a model."""
    # A shell does not expand the tilde in SERVER@~/model.
    folder = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  (Path's may raise)
    try:
        fault = _fault(folder) if path else "no folder is named"
    except OSError as error:
        fault = f"{error.filename} cannot be read: {error.strerror}"
    if fault:
        raise HarnessError(
            Reason(
                "not-a-model",
                f"{path!r} is not a taxi model: {fault}. After the @, name a folder with "
                f"{', '.join(FILES)}, as servers/taxi/train.py writes them.",
            )
        )
    return folder


def _fault(folder: Path) -> str | None:
    if not folder.is_dir():
        return "there is no such folder"
    if absent := [name for name in FILES if not (folder / name).is_file()]:
        return f"it lacks {', '.join(absent)}"
    for name, (offset, mark) in FILES.items():
        with (folder / name).open("rb") as file:
            if file.read(offset + len(mark))[offset:] != mark:
                return f"{name} is not in the format that its name says"
    return None
