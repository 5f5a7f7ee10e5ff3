"""What a target takes from outside its file: environment variables, `--url` and `--model`."""

import os
import re
from collections.abc import Sequence
from typing import Any

from pydantic.fields import FieldInfo

from harness.errors import TargetError
from harness.protocols import PROTOCOLS, TRAITS
from harness.target.base import Section, with_values
from harness.target.probe import Probe
from harness.target.root import Target
from harness.target.toml_file import Table

_VARIABLE = re.compile(r"\$(\$?)(\{([A-Za-z_][A-Za-z0-9_]*)\})")
_ADDRESS_KEYS = ("url", "urls", "token_url")
_COMMANDS = ("start", "stop", "restart", "start_broken")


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
            raise TargetError(
                f"{source}: `{key}` needs the environment variable {name}, which is {state}; "
                "export it"
            )

        names_model = section in (Target, Probe) and key in ("model", "version")
        return _VARIABLE.sub(value, text) if names_model or key in _ADDRESS_KEYS else text

    return with_values(Target, table, fill)


def with_overrides(
    table: Table, source: str, url: str | None, model: str | None, wanted: Sequence[str]
) -> Table:
    """The keys as `--url` and `--model` leave them. `wanted` is what `--endpoint` named."""
    overrides: Table = {}
    if model is not None:
        if not model:
            raise TargetError("--model is empty; give the model's name")
        table, overrides = table | {"model": _literal(model)}, {"model": model}
    if url is not None:
        table, left_out = _moved(table, source, url, wanted)
        overrides |= {"url": re.sub(r"\?.*", "?***", url, flags=re.DOTALL), "left_out": left_out}
    return table | {"overrides": overrides} if overrides else table


def _literal(text: str) -> str:
    return _VARIABLE.sub(lambda found: f"${found[0]}", text)


def _moved(table: Table, source: str, url: str, wanted: Sequence[str]) -> tuple[Table, list[str]]:
    """The target at `url`, and what it loses because that belongs to the file's own deployment."""
    transport = url.partition("://")[0].lower().removesuffix("s")
    if transport not in {traits.transport for traits in TRAITS.values()}:
        raise TargetError("--url: write it like http://host:8080 or grpc://host:8081")
    endpoints = _tables(table.get("endpoints"))
    if not endpoints or any(e.get("protocol") not in PROTOCOLS for e in endpoints):
        return table, []  # Validation names the mistake.
    asked = [e for e in endpoints if not wanted or _name(e) in wanted or e["protocol"] in wanted]
    if not asked:
        names = ", ".join(map(_name, endpoints))
        raise TargetError(f"{source} has no endpoint {wanted[0]!r}; it has {names}")
    fitting = [e for e in asked if TRAITS[e["protocol"]].transport == transport]
    if not fitting:
        raise TargetError(
            f"{source}: --url is a {transport} address, which does not fit {_name(asked[0])}"
        )
    kept = [e for e in fitting if e.get("url") == fitting[0].get("url")]
    left_out = [f"endpoint {_name(e)}" for e in endpoints if e not in kept]
    left_out += [f"`{key}`" for key in ("metrics", "pid") if key in table]
    table = {key: value for key, value in table.items() if key not in ("metrics", "pid")}
    table["endpoints"] = [e | {"url": _literal(url)} for e in kept]
    if elsewhere := [
        p for p in _tables(table.get("probes")) if p.keys() & {"endpoints", "metrics"}
    ]:
        left_out += [f"probe {probe.get('kind')}" for probe in elsewhere]
        table["probes"] = [probe for probe in table["probes"] if probe not in elsewhere]
    if isinstance(lifecycle := table.get("lifecycle"), dict) and lifecycle.keys() & _COMMANDS:
        left_out.append("the [lifecycle] commands")
        table["lifecycle"] = {k: value for k, value in lifecycle.items() if k not in _COMMANDS}
    return table, left_out


def _name(endpoint: Table) -> str:
    return str(endpoint.get("name") or endpoint["protocol"])


def _tables(value: Any) -> list[Table]:
    """A list of tables as it is, and nothing for any other value."""
    return value if isinstance(value, list) and all(isinstance(v, dict) for v in value) else []
