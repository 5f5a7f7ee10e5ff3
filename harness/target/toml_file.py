"""The keys of a target file as written, joined with those of the files that it extends."""

import tomllib
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from harness.errors import TargetError
from harness.target.base import Section, Table, kinds_in, path_from, target_error, with_values
from harness.target.deployment import is_elsewhere, without_deployment
from harness.target.root import Target

_TOML_FIXES = {
    "Invalid value": '; put text in straight quotes, like "this", and write true or false',
    "Expected newline": '; put text in quotes, like "30s", and one key on each line',
    "Cannot overwrite": "; that key or table is already given above",
    "twice": "; a table that repeats takes double brackets, like [[endpoints]]",
    "Unescaped": "; write a path with / or in 'single quotes'",
    "Invalid hex": "; write a path with / or in 'single quotes'",
}


def read_table(path: Path) -> Table:
    """The keys of this file alone."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise target_error(f"cannot read the target file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise target_error(f"{path} is not UTF-8 text, as a target file must be") from None
    except tomllib.TOMLDecodeError as error:
        advice = next((fix for sign, fix in _TOML_FIXES.items() if sign in str(error)), "")
        raise target_error(f"{path} is not valid TOML: {error}{advice}") from None
    except RecursionError:
        raise target_error(f"{path} nests its lists or tables too deeply") from None


def lineage(path: Path) -> dict[Path, Table]:
    """This file, the one that it extends, and so on, each with its own keys."""
    files = {path: read_table(path)}
    seen = {path.resolve()}
    while (named := files[path].get("extends")) is not None:
        if not isinstance(named, str) or not named or "\0" in named:
            raise target_error(f'{path}: extends: name one file, like "base.toml"')
        base = path_from(path.parent, named)
        try:
            table = read_table(base)
        except TargetError as error:
            raise TargetError(error.reason.within(f"{path}: extends")) from None
        if base.resolve() in seen:
            circle = " extends ".join(map(str, [*files, base]))
            raise target_error(
                f"{circle}, so the files extend each other in a circle; remove one `extends`"
            )
        seen.add(base.resolve())
        files[path := base] = table
    return files


def joined(files: dict[Path, Table]) -> Table:
    """One table from a `lineage`, in which the nearest file wins."""
    (_, own), *bases = files.items()
    tables = [own, *(_with_absolute_paths(base, path.absolute().parent) for path, base in bases)]
    return reduce(_extended, reversed(tables))


def _extended(base: Table, own: Table) -> Table:
    # Otherwise a staging file that extends production's would restart production.
    if is_elsewhere(own, base):
        portable, _ = without_deployment(base)
        # With pages of its own, the file still shares the names of the metrics.
        has_pages = isinstance(own.get("metrics"), dict) and "urls" in own["metrics"]
        base = portable | ({"metrics": base.get("metrics")} if has_pages else {})
    return _merged(base, own) | _joined_known(base.get("known"), own.get("known"))


def files_in(folder: Path) -> list[Path]:
    """The target files in a folder, without the shared bases: extended files that have no `name`.

    An extended file with a `name` is a target too, or extending it would take it out of the run.
    """
    files = sorted(f for f in folder.glob("[!.]*") if f.suffix.lower() == ".toml")
    shared = {
        base.resolve()
        for file in files
        for base, table in list(lineage(file).items())[1:]
        if "name" not in table
    }
    if targets := [file for file in files if file.resolve() not in shared]:
        return targets
    raise target_error(f"the folder {folder} holds no target file; their names end in .toml")


def _merged(base: Table, own: Table) -> Table:
    """Tables merge key by key. A list is replaced, so no address of the base lingers unseen."""
    merged = base | own
    for key in base.keys() & own.keys():
        if isinstance(base[key], dict) and isinstance(own[key], dict):
            merged[key] = _merged(base[key], own[key])
    return merged


def _joined_known(inherited: Any, own: Any) -> Table:
    """Known deviations add up. A file's own come first, because the first that fits applies."""
    if not (isinstance(inherited, list) and isinstance(own, list)):
        return {}

    def place(known: Any) -> Any:
        keys = ("check", "endpoint", "case")
        return repr([known.get(key) for key in keys] if isinstance(known, dict) else known)

    replaced = set(map(place, own))
    return {"known": [*own, *(known for known in inherited if place(known) not in replaced)]}


def _with_absolute_paths(table: Table, folder: Path) -> Table:
    def absolute(section: type[Section], key: str, field: FieldInfo, text: str) -> str:
        is_path = Path in kinds_in(field.annotation)
        return str(path_from(folder, text)) if is_path else text

    return with_values(Target, table, absolute)
