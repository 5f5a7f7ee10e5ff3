"""The checks as a list for the terminal, and as the reference page."""

from collections import defaultdict
from collections.abc import Sequence

from harness.suite.check import Check
from harness.target.endpoint import PROTOCOLS

_INTRODUCTION = """\
# Checks

This page is the output of `harness checks --markdown`. To run one check, use
`harness conformance TARGET --check ID`.

| Level | When | If broken |
|---|---|---|
| `required` | The specification says so, or a valid request gets a wrong answer or none | `failed` |
| `recommended` | It is silent or contradicts itself, but clients depend on it | `warned`; fails under `--strict` |
| `observed` | Servers differ legitimately | recorded only |

A check is `unsupported` without the flags, probe models and target keys that it needs. One marked
"wrapper" is only observed unless the target says `wrapper = true`. Where a rule has nothing to
apply to, as with output selection on a model with one output, the result has the level `observed`.
JUnit shows that as skipped.

A check that compares answers uses rows whose answers differ, chosen by `expected`, by `label`, or by
asking the server for up to 20 s. `telling_rows` counts those whose answer is not the commonest. With
none, the check is inconclusive.
The source "harness convention" means that no specification has the rule.
"""  # noqa: E501


def _needs(check: Check) -> list[str]:
    options = {
        "--disruptive": check.disruptive,
        "--lifecycle": check.is_lifecycle,
        f"{check.probe} probe": check.probe,
        "wrapper": check.wrapper,
    }
    return [name for name, applies in options.items() if applies] + [n.name for n in check.needs]


def _protocols(check: Check) -> str:
    return "all" if set(check.on) == set(PROTOCOLS) else ", ".join(check.on)


def as_text(checks: Sequence[Check]) -> str:
    return "".join(
        f"{check.id}  {check.level}  ({_protocols(check)})\n    {check.rule}\n"
        f"    Needs: {', '.join(_needs(check)) or 'nothing'}\n    Source: {check.source}\n"
        for check in checks
    )


def _linked(source: str) -> str:
    """A source is its name, then perhaps an address."""
    name, _, last = source.rpartition(" ")
    return f"[{name.rstrip(':,') or 'link'}]({last})" if last.startswith("https://") else source


def as_markdown(checks: Sequence[Check]) -> str:
    families: dict[str, list[str]] = defaultdict(list)
    for check in checks:
        cells = [f"`{check.id}`", check.level, check.rule, _protocols(check)]
        cells += [", ".join(_needs(check)), _linked(check.source)]
        row = " | ".join(cell.replace("|", "\\|") for cell in cells)
        families[check.id.partition(".")[0]].append(f"| {row} |\n")
    head = "| Check | Level | Rule | On | Needs | Source |\n|---|---|---|---|---|---|\n"
    tables = (f"\n## {family}\n\n{head}{''.join(rows)}" for family, rows in families.items())
    return _INTRODUCTION + "".join(tables)
