"""docs/reference/target-keys.md, from the docstrings of the target file's keys."""

from typing import Literal, get_args, get_origin

from harness._util.toml_text import assignment
from harness.report.schemas import descriptions
from harness.target import Target
from harness.target.base import Section, kinds_in
from tests.support.pages.table import table

_INTRODUCTION = """\
# Target keys

`python -m tests.support.pages` writes this page from the code. [The target file](target-file.md)
says how files are written and shared. A duration is a number of seconds, or text such as `"500ms"`.

## Top-level keys

These stand above the first table.

"""
_SET_BY_THE_HARNESS = {"reference", "file", "overrides"}


def _section_in(field):
    kinds = kinds_in(field.annotation)
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), None)


def _meaning(section, key):
    meaning = section.model_fields[key].description or descriptions(section).get(key)
    assert meaning, f"the key {key!r} needs a docstring"
    return meaning


def _row(key, field, meaning):
    literals = [kind for kind in kinds_in(field.annotation) if get_origin(kind) is Literal]
    if choices := [f"`{value}`" for kind in literals for value in get_args(kind)]:
        meaning += f" Values: {', '.join(choices)}."
    # A duration's bound of a week is the same everywhere, and stands under Limits.
    most = [bound.le for bound in field.metadata if 1 < getattr(bound, "le", 0) < 86400]
    meaning += "".join(f" At most {bound:,}." for bound in most)
    if field.is_required():
        return f"`{key}`", "required", meaning
    value = field.get_default(call_default_factory=True)
    is_shown = value is False or value
    return (
        f"`{key}`",
        f"`{assignment('x', value).partition(' = ')[2]}`" if is_shown else "",
        meaning,
    )


def _keys(section, name, described):
    """A table of its plain keys, and then each table within it."""
    fields = dict(section.model_fields)
    if section is Target:
        fields = {key: field for key, field in fields.items() if key not in _SET_BY_THE_HARNESS}
    plain = [
        _row(key, field, _meaning(section, key))
        for key, field in fields.items()
        if not _section_in(field)
    ]
    yield table(("Key", "Default", "Meaning"), plain)
    for key, field in fields.items():
        if inner := _section_in(field):
            origins = {get_origin(kind) for kind in kinds_in(field.annotation)}
            path = f"{name}.{key}".lstrip(".") + (".NAME" if dict in origins else "")
            header = f"`[[{path}]]`" if tuple in origins else f"`[{path}]`"
            yield f"\n## {header}\n\n{' '.join(_meaning(section, key).split())}"
            if inner in described:
                yield f" It takes the keys of {described[inner]}.\n"
            else:
                described[inner] = header
                yield "\n\n"
                yield from _keys(inner, path, described)


def keys():
    return _INTRODUCTION + "".join(_keys(Target, "", {}))
