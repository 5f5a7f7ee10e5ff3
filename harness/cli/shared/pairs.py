"""Opens OLD and NEW for a command that compares them, or each pair of files in two folders."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.shared.options import bad_arguments
from harness.errors import CallError, HarnessError
from harness.reasons import Reason

if TYPE_CHECKING:
    from harness.results.merged import AnyReport
    from harness.target import Target

    Compare = Callable[[Target | Path, Target | Path], AnyReport]


Pair = tuple[str | None, str | None]
_NEITHER = (None, None)


def compare_sides(
    old: str, new: str, compare: "Compare", urls: Pair = _NEITHER, endpoints: Pair = _NEITHER
) -> "AnyReport":
    """Two folders give a merged report, in which a pair that cannot be compared is an error."""
    from harness.reference.folders import is_server
    from harness.report.merge import combine

    if urls != _NEITHER or not all(
        word and not is_server(word) and Path(word).is_dir() for word in (old, new)
    ):
        return _one_pair(old, new, compare, urls, endpoints)
    before, after = _by_name(Path(old)), _by_name(Path(new))
    outcomes: dict[str, AnyReport | Reason] = {}
    for name in sorted(before.keys() | after.keys()):
        if name not in before or name not in after:
            lacking = new if name in before else old
            outcomes[name] = Reason("unpaired", f"{lacking} has no file for {name}")
            continue
        try:
            outcomes[name] = _one_pair(str(before[name]), str(after[name]), compare)
        except (HarnessError, CallError) as error:
            outcomes[name] = error.reason.within(name)
    return combine(outcomes)


def _one_pair(
    old: str, new: str, compare: "Compare", urls: Pair = _NEITHER, endpoints: Pair = _NEITHER
) -> "AnyReport":
    from harness.diff.sides import is_file_side
    from harness.reference import open_targets

    sides = list(zip((old, new), urls, endpoints, strict=True))
    moved = [None if url is None else _at_url(word, url, name) for word, url, name in sides]
    served = [word for word, url, _ in sides if url is None and not is_file_side(word)]
    with open_targets(served) as targets:
        by_word = dict(zip(served, targets, strict=True))
        return compare(
            moved[0] or by_word.get(old, Path(old)), moved[1] or by_word.get(new, Path(new))
        )


def _at_url(word: str, url: str, endpoint: str | None) -> "Target":
    from harness.diff.sides import is_file_side
    from harness.reference.folders import is_server
    from harness.target import load_target

    if is_server(word) or Path(word).is_dir() or is_file_side(word):
        why = f"--old-url and --new-url apply to one target file, which {word} is not"
        raise bad_arguments(why)
    return load_target(word, url=url, endpoints=[endpoint] if endpoint else [])


def _by_name(folder: Path) -> dict[str, Path]:
    """Its target files. Only a folder without any holds recordings, since rows are Parquet too."""
    from harness.target.toml_file import files_in

    recordings = [] if any(folder.glob("*.toml")) else sorted(folder.glob("*.parquet"))
    return {file.stem: file for file in recordings or files_in(folder)}
