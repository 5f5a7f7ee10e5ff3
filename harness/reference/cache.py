"""The folder where builds and logs are kept between runs."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from harness.errors import HarnessError
from harness.reasons import Reason

DISK_FULL = "The disk is full. Free some space, or set HARNESS_CACHE to a folder on another disk."
_MANIFEST = ".complete"
_KEEP_LOGS_S = 7 * 86400


def cache_folder() -> Path:
    import platformdirs

    chosen = os.environ.get("HARNESS_CACHE")
    return Path(chosen or platformdirs.user_cache_path("serving-harness")).expanduser().absolute()


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Set HARNESS_CACHE to a folder that you can write to."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = DISK_FULL
        raise HarnessError(
            Reason("cache", f"cannot use the cache {cache_folder()}: {error}\n{advice}")
        ) from None


def sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def cached(
    kind: str,
    label: str,
    inputs: Iterable[str],
    build: Callable[[Path], Iterable[Path]],
    *,
    required: str = ".",
) -> Path:
    """The folder that `build` filled for these inputs, in this run or an earlier one.

    `build` returns the files that vouch for the folder. Their digests are written last, so a build
    that was interrupted, or whose files have changed since, is made again. So is one that
    lacks the `required` path, such as a link to a Python that has since been removed.
    """
    import filelock

    key = hashlib.sha256(json.dumps(list(inputs)).encode()).hexdigest()[:16]
    folder = cache_folder() / kind / f"{label}-{key}"
    if _is_intact(folder, required):
        return folder
    with explaining_os_errors():
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(f"{folder}.lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            progress(f"Waiting for another run to finish building {folder}")
            lock.acquire()
        try:
            if not _is_intact(folder, required):
                _rebuild(folder, build)
        finally:
            lock.release()
    return folder


def _rebuild(folder: Path, build: Callable[[Path], Iterable[Path]]) -> None:
    if folder.exists():
        progress(f"{folder} is incomplete or damaged; building it again")
        (folder / _MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(folder)
    folder.mkdir()
    try:
        digests = {str(file.relative_to(folder)): sha256(file) for file in build(folder)}
        (folder / _MANIFEST).write_text(json.dumps(digests))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _is_intact(folder: Path, required: str) -> bool:
    try:
        digests = json.loads((folder / _MANIFEST).read_bytes())
        unchanged = all(sha256(folder / name) == digest for name, digest in digests.items())
        return unchanged and (folder / required).exists()
    except (OSError, ValueError, AttributeError):
        return False


def new_log_folder(label: str) -> Path:
    """A folder for one build's or server's logs. Those untouched for a week are dropped."""
    logs = cache_folder() / "logs"
    with explaining_os_errors():
        logs.mkdir(parents=True, exist_ok=True)
        for old in logs.iterdir():
            with contextlib.suppress(OSError):  # another run may be dropping it too
                touched = max(path.stat().st_mtime for path in (old, *old.iterdir()))
                if time.time() - touched > _KEEP_LOGS_S:
                    shutil.rmtree(old)
        return Path(tempfile.mkdtemp(prefix=f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-", dir=logs))
