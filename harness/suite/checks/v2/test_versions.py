"""Model versions, which a server may do without."""

from harness.clients.v2 import V2Client
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.v2.calls import listed_versions
from harness.suite.checks.v2.inference import read_reply, valid_request
from harness.suite.checks.v2.sources import REST, grpc, rest

_MOST_VERSIONS = 8


@check("v2.versions.listed", "required", source=rest("Model Metadata Response JSON Object"))
def test_listed(ctx: Context[V2Client]) -> None:
    """Each version that the metadata lists can be asked for."""
    versions = listed_versions(ctx)
    if not versions:
        raise NothingToJudge("the metadata lists no version")
    for version in versions[:_MOST_VERSIONS]:
        response = ctx.client.ask("ModelMetadata", version=version)
        if not response.ok:
            raise Violation(f"the listed version {version!r} is refused", received=response.status)


@check(
    "v2.versions.requested",
    "required",
    source=rest("Inference Response JSON Object"),
    needs=[needs.data],
)
def test_requested(ctx: Context[V2Client]) -> None:
    """A request for a version is answered by that version."""
    valid = valid_request(ctx)
    version, listed = valid.version, listed_versions(ctx)
    if version is None and listed:
        # Only the version that serves these rows is sure to take them.
        serving = valid.ask().prediction.model_version
        version = listed[0] if len(listed) == 1 else serving if serving in listed else None
    if version is None:
        raise NothingToJudge("neither the target nor the server names a version to ask for")
    answered_by = valid.ask(version=version).prediction.model_version
    if not answered_by:
        raise NothingToJudge("the reply does not say which version answered")
    if answered_by != version:
        raise Violation("another version answered", expected=version, received=answered_by)


@check("v2.versions.default", "required", source=grpc("Inference"), needs=[needs.data])
def test_default(ctx: Context[V2Client]) -> None:
    """Given no version, the server picks one. Over REST it may refuse instead."""
    valid = valid_request(ctx)
    response = valid.send(version=None)
    if not ctx.endpoint.is_grpc and valid.version and not response.ok:
        raise NothingToJudge(f"a request without a version is refused with {response.status}")
    if response.status == "INVALID_ARGUMENT" and len(listed_versions(ctx)) > 1:
        raise NothingToJudge(
            "the server refused the request, perhaps because the version that it picked takes "
            "other inputs"
        )
    read_reply(ctx.client, response)


@check(
    "v2.versions.reported",
    "recommended",
    source=rest("Inference Response JSON Object"),
    on=REST,
    needs=[needs.data],
)
def test_reported(ctx: Context[V2Client]) -> None:
    """A reply names a version only if the server has versions, so that it can be asked for."""
    valid = valid_request(ctx)
    version = valid.ask().prediction.model_version
    if version is None:
        raise NothingToJudge("the reply names no version")
    if not (version and valid.send(version=str(version)).ok):
        raise Violation(
            f"the reply names the version {version!r}, but a request for that version is refused",
            expected="no `model_version`",
        )
