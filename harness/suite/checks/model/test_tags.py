"""Do tags travel with replies, and only with the right ones?"""

import uuid
from collections.abc import Mapping
from typing import Any

from harness.clients import Client
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.kit.replies import require_values
from harness.target.model import TagValue


def _tags_in_reply(ctx: Context[Client], sent: Mapping[str, TagValue]) -> dict[str, Any]:
    rows = ctx.rows()
    return ctx.client.predict(rows.data.take([0]), rows.encoding, tags=sent).tags


def _request_tags(prefix: str) -> dict[str, TagValue]:
    return {f"{prefix}_text": f"{uuid.uuid4().hex} é", f"{prefix}_count": 7, f"{prefix}_flag": True}


@check("tags.model", "required", needs=[needs.key("tags.expected"), needs.data])
def test_model_tags_come_back(ctx: Context[Client]) -> None:
    """Every reply carries the model's declared tags."""
    assert ctx.target.tags
    for sent in ({}, _request_tags("harness_model")):
        require_values(ctx.target.tags.expected, _tags_in_reply(ctx, sent), "the model's tag")


@check(
    "tags.request",
    "required",
    needs=[needs.key("tags.pass_through"), needs.data, needs.request_tags],
)
def test_request_tags_pass_through(ctx: Context[Client]) -> None:
    """A request's tags come back unchanged in its reply."""
    sent = _request_tags("harness")
    require_values(sent, _tags_in_reply(ctx, sent), "the request's tag")


@check("tags.isolation", "required", needs=[needs.key("tags"), needs.data, needs.request_tags])
def test_request_tags_do_not_leak(ctx: Context[Client]) -> None:
    """A request's tags appear in no later reply."""
    earlier = _request_tags("harness_earlier")
    returned = _tags_in_reply(ctx, earlier)
    for sent in ({}, _request_tags("harness_later"), {}):
        tags = _tags_in_reply(ctx, sent)
        if leaked := sorted(earlier.keys() & tags.keys()):
            raise Violation(
                "an earlier request's tags came back", expected=f"none of {leaked}", received=tags
            )
    if earlier.keys().isdisjoint(returned):
        raise NothingToJudge("a request's tags are not even in its own reply")
