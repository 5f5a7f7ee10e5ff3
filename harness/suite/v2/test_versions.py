"""Model versions, which a server may do without."""

from harness.suite.check import Violation, check
from harness.suite.v2.caller import Caller, Infer, Observed
from harness.suite.v2.sources import BOTH, REST, grpc, rest

_MOST_VERSIONS = 8


@check(
    "v2.versions.listed",
    "required",
    "Each version that the metadata lists can be asked for.",
    rest("Model Metadata Response JSON Object"),
    on=BOTH,
)
def test_listed(caller: Caller) -> None:
    versions = caller.listed_versions()
    if not versions:
        raise Observed("the metadata lists no version")
    for version in versions[:_MOST_VERSIONS]:
        response = caller.model_call("ModelMetadata", caller.target.model, version)
        if not response.ok:
            raise Violation(f"the listed version {version!r} is refused", received=response.status)


@check(
    "v2.versions.requested",
    "required",
    "A request for a version is answered by that version.",
    rest("Inference Response JSON Object"),
    on=BOTH,
)
def test_requested(caller: Caller, valid: Infer) -> None:
    version, listed = valid.version, caller.listed_versions()
    if version is None and listed:
        # Only the version that serves these rows is sure to take them.
        serving = caller.ask(valid).prediction.model_version
        version = listed[0] if len(listed) == 1 else serving if serving in listed else None
    if version is None:
        raise Observed("neither the target nor the server names a version to ask for")
    answered_by = caller.ask(valid, version=version).prediction.model_version
    if answered_by and answered_by != version:
        raise Violation("another version answered", expected=version, received=answered_by)


@check(
    "v2.versions.default",
    "required",
    "Given no version, the server picks one. Over REST it may refuse instead.",
    grpc("Inference"),
    on=BOTH,
)
def test_default(caller: Caller, valid: Infer) -> None:
    response = caller.send(valid, version=None)
    if caller.is_rest and valid.version and not response.ok:
        raise Observed(f"a request without a version is refused with {response.status}")
    if response.status == "INVALID_ARGUMENT" and len(caller.listed_versions()) > 1:
        raise Observed("the version that the server picked may take other inputs")
    caller.read(response)


@check(
    "v2.versions.reported",
    "recommended",
    "A reply names a version only if the server has versions, so that it can be asked for.",
    rest("Inference Response JSON Object"),
    on=REST,
)
def test_reported(caller: Caller, valid: Infer) -> None:
    version = caller.ask(valid).prediction.model_version
    if version is not None and not (version and caller.send(valid, version=str(version)).ok):
        raise Violation(
            f"the reply names the version {version!r}, which cannot be asked for",
            expected="no `model_version`",
        )
