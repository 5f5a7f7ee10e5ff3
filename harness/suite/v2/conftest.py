"""Fixtures of the V2 checks."""

import pytest

from harness.clients import Client
from harness.clients.v2 import V2Client
from harness.errors import HarnessError
from harness.suite.check import Subject
from harness.suite.kit.session import Bench
from harness.suite.v2.caller import Caller, Infer
from harness.suite.v2.echo import Echo
from harness.suite.v2.valid import valid_request


@pytest.fixture
def caller(harness_client: Client, harness_bench: Bench) -> Caller:
    assert isinstance(harness_client, V2Client)
    caller, target = Caller(harness_client), harness_client.target
    # With rows, the first prediction has already told a mistyped name from a faulty server.
    if not target.data and harness_bench.kept((Caller, harness_client), caller.lacks_model):
        raise HarnessError(
            f"{harness_client.endpoint.name} knows no model {target.model!r}; "
            "check `model`, `version` and `url` in the target file"
        )
    return caller


@pytest.fixture
def valid(harness_bench: Bench, caller: Caller) -> Infer:
    return valid_request(harness_bench, caller)


@pytest.fixture
def echo(caller: Caller, harness_subject: Subject) -> Echo:
    return Echo(caller, harness_subject)
