"""What a target takes from outside its file: environment variables, `--url` and `--model`."""

import os
import re
from collections.abc import Sequence

from pydantic.fields import FieldInfo

from harness.protocols import PROTOCOLS, TRAITS
from harness.target.base import Section, Table, target_error, with_values
from harness.target.deployment import listed_tables, without_deployment
from harness.target.root import Probe, Target

_VARIABLE = re.compile(r"\$(\$?)(\{([A-Za-z_][A-Za-z0-9_]*)\})")
TAKE_VARIABLES = ("url", "urls", "token_url", "proxy", "parameters", "request_fields", "form")


def with_variables(table: Table, source: str) -> Table:
    """Fill in each `${NAME}`. `$${NAME}` stands for those characters, and any other `$` stays."""

    def fill(section: type[Section], key: str, field: FieldInfo, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            escape, braces, name = found.groups()
            if escape:
                return f"${braces}"
            # CI systems turn a secret that is not defined into an empty variable.
            if filled := os.environ.get(name, "").strip():
                return filled
            state = "empty" if name in os.environ else "not set"
            raise target_error(
                f"{source}: `{key}` needs the environment variable {name}, which is {state}; "
                "export it"
            )

        names_model = section in (Target, Probe) and key in ("model", "version")
        takes_variables = names_model or key in TAKE_VARIABLES
        return _VARIABLE.sub(value, text) if takes_variables else text

    return with_values(Target, table, fill)


def with_overrides(
    table: Table, source: str, url: str | None, model: str | None, wanted: Sequence[str]
) -> Table:
    """The keys as `--url` and `--model` leave them. `wanted` is what `--endpoint` named."""
    overrides: Table = {}
    if model is not None:
        if not model:
            raise target_error("--model is empty; give the model's name")
        table, overrides = table | {"model": literal(model)}, {"model": model}
    if url is not None:
        table, changes = _moved(table, source, url, wanted)
        overrides |= changes | {"url": re.sub(r"\?.*", "?***", url, flags=re.DOTALL)}
    return table | {"overrides": overrides} if overrides else table


def literal(text: str) -> str:
    """As a file writes this text, so that no variable is filled in."""
    return _VARIABLE.sub(lambda found: f"${found[0]}", text)


def _moved(table: Table, source: str, url: str, wanted: Sequence[str]) -> tuple[Table, Table]:
    """The target at `url`, and the keys of `Overrides` that say what it lost."""
    transport = url.partition("://")[0].lower().removesuffix("s")
    if transport not in {traits.transport for traits in TRAITS.values()}:
        raise target_error("--url: write it like http://host:8080 or grpc://host:8081")
    endpoints = listed_tables(table.get("endpoints"))
    if not endpoints or any(e.get("protocol") not in PROTOCOLS for e in endpoints):
        return table, {}  # Validation names the mistake.
    asked = [e for e in endpoints if not wanted or _name(e) in wanted or e["protocol"] in wanted]
    if not asked:
        names = ", ".join(map(_name, endpoints))
        raise target_error(f"{source} has no endpoint {wanted[0]!r}; it has {names}")
    fitting = [e for e in asked if TRAITS[e["protocol"]].transport == transport]
    if not fitting:
        raise target_error(
            f"{source}: --url is a {transport} address, which does not fit {_name(asked[0])}"
        )
    kept = [e for e in fitting if e.get("url") == fitting[0].get("url")]
    others = [f"endpoint {_name(e)}" for e in endpoints if e not in kept]
    table, left_out = without_deployment(table)
    table["endpoints"] = [e | {"url": literal(url)} for e in kept]
    return table, {"left_out": others + left_out, "replaced": str(kept[0].get("url"))}


def _name(endpoint: Table) -> str:
    return str(endpoint.get("name") or endpoint["protocol"])
