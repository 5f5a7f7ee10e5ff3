"""The table of protocols is complete, and shared code leaves their names to it."""

import ast
from pathlib import Path
from typing import get_args

import pytest

import harness
from harness.clients import Client, client_class, connect
from harness.protocols import PROTOCOLS, TRAITS, Protocol
from harness.target import make_target
from tests.support.fakes.serving import http_server, json_reply

PACKAGE = Path(harness.__file__).parent
FAMILIES = {traits.family for traits in TRAITS.values()}
NAMES = {*PROTOCOLS, *FAMILIES, *(f"{family}-" for family in FAMILIES)}
NAMES -= {"json", "json-lines", "csv", "raw", "form", "bodies"}  # Formats and keys share these.
PROTOCOL_MODULES = {
    path.partition(":")[0]
    for traits in TRAITS.values()
    for path in (traits.codec, traits.client, traits.discovery)
} - {Client.__module__}
# Reference servers have names of their own, and one of them is also a protocol's.
EXEMPT = ("protocols.py", "protos/", "reference/", "load/generator/locustfile/options.py")


def mentions(source):
    """The lines that spell out a protocol or a family, or import a protocol's own code."""
    return sorted(
        node.lineno
        for node in ast.walk(ast.parse(source))
        if (isinstance(node, ast.Constant) and node.value in NAMES)
        or (isinstance(node, ast.ImportFrom) and node.module in PROTOCOL_MODULES)
    )


def is_shared(path):
    parts = path.with_suffix("").parts
    belongs_to_a_family = FAMILIES & set(parts) or ".".join(("harness", *parts)) in PROTOCOL_MODULES
    return not (belongs_to_a_family or path.as_posix().startswith(EXEMPT))


def test_every_protocol_has_a_row_and_a_client():
    assert get_args(Protocol) == PROTOCOLS
    for protocol, traits in TRAITS.items():
        assert issubclass(client_class(protocol), Client)
        assert traits.default_encodings and set(traits.optional_encodings) < set(traits.encodings)


@pytest.mark.parametrize(
    "line", ['a.startswith("v2")', 'a == "seldon-rest"', "from harness.clients.v2 import V2Client"]
)
def test_a_mention_is_found(line):
    assert mentions(f"a = 1\n{line}") == [2]


def test_shared_code_names_no_protocol():
    paths = (path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))
    found = [
        f"{path}:{line}"
        for path in filter(is_shared, paths)
        for line in mentions((PACKAGE / path).read_text(encoding="utf-8"))
    ]
    assert not found, f"use `Endpoint.traits` or a method of `Codec`: {' '.join(found)}"


@pytest.mark.parametrize(
    ("call", "route"), [("model", "/v2/models/m/ready"), ("server", "/v2/health/ready")]
)
@pytest.mark.parametrize("answer", [True, False])
def test_readiness_is_read_from_the_body_of_a_200(call, route, answer):
    with http_server(lambda asked: json_reply({"ready": answer == (asked.path == route)})) as url:
        target = make_target(
            {"name": "t", "model": "m", "endpoints": [{"protocol": "v2-rest", "url": url}]}
        )
        with connect(target) as client:
            assert client.ready(call=call) is answer
