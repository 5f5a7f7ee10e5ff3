"""Files that appear whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.errors import HarnessError
from harness.reasons import Reason


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write. It takes the place of `path` only if the block ends normally."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield draft
        with draft.open("rb+") as written:  # or a power cut could leave the name without the bytes
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        advice = "free some space" if error.errno == errno.ENOSPC else "check its folder"
        sentence = f"cannot write {path}: {error.strerror}"
        reason = Reason("cannot-write", sentence, advice=f"{advice}, or write elsewhere")
        raise HarnessError(reason) from None
    finally:
        with suppress(OSError):
            draft.unlink()
