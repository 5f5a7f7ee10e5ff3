"""Do tags travel with replies, and only with the right ones?"""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

import pytest

from harness.clients import Client
from harness.suite.check import Unsupported, Violation, check
from harness.suite.kit.answers import encodable
from harness.suite.kit.session import Bench
from harness.target import Target
from harness.target.model import Tags, TagValue

Ask = Callable[[Mapping[str, TagValue]], dict[str, Any]]


@pytest.fixture
def declared(harness_target: Target) -> Tags:
    if harness_target.tags is None:
        raise Unsupported("the target declares no [tags]")
    return harness_target.tags


@pytest.fixture
def tags_in_reply(declared: Tags, harness_bench: Bench, harness_client: Client) -> Ask:
    fit = encodable(harness_bench, harness_client, "")
    return lambda tags: harness_client.predict(fit.data.take([0]), fit.encoding, tags=tags).tags


def _require(wanted: Mapping[str, TagValue], tags: Mapping[str, Any], whose: str) -> None:
    for key, value in wanted.items():
        if tags.get(key) != value or isinstance(tags[key], bool) != isinstance(value, bool):
            how = "changed" if key in tags else "missing"
            raise Violation(f"the {whose} tag {key!r} is {how}", expected=wanted, received=tags)


def _request_tags(prefix: str) -> dict[str, TagValue]:
    return {f"{prefix}_text": f"{uuid.uuid4().hex} é", f"{prefix}_count": 7, f"{prefix}_flag": True}


@check("tags.model", "required", "Every reply carries the model's declared tags.")
def test_model_tags_come_back(declared: Tags, tags_in_reply: Ask) -> None:
    if not declared.expected:
        raise Unsupported("[tags] expects none")
    _require(declared.expected, tags_in_reply({}), "model's")
    _require(declared.expected, tags_in_reply(_request_tags("harness_model")), "model's")


@check("tags.request", "required", "A request's tags come back unchanged in its reply.")
def test_request_tags_pass_through(declared: Tags, tags_in_reply: Ask) -> None:
    if not declared.pass_through:
        raise Unsupported("[tags] says pass_through = false")
    sent = _request_tags("harness")
    _require(sent, tags_in_reply(sent), "request's")


@check("tags.isolation", "required", "A request's tags appear in no later reply.")
def test_request_tags_do_not_leak(tags_in_reply: Ask) -> None:
    earlier = _request_tags("harness_earlier")
    tags_in_reply(earlier)
    for sent in ({}, _request_tags("harness_later"), {}):
        tags = tags_in_reply(sent)
        if leaked := sorted(earlier.keys() & tags.keys()):
            raise Violation(
                "an earlier request's tags came back", expected=f"none of {leaked}", received=tags
            )
