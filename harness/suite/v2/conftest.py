"""Fixtures of the V2 checks."""

import pytest

from harness.clients import Client
from harness.clients.v2 import V2Client
from harness.suite.bench import Bench
from harness.suite.check import Subject
from harness.suite.v2.caller import Caller, Infer
from harness.suite.v2.echo import Echo
from harness.suite.v2.valid import valid_request


@pytest.fixture
def caller(harness_client: Client) -> Caller:
    assert isinstance(harness_client, V2Client)
    return Caller(harness_client)


@pytest.fixture
def valid(harness_bench: Bench, caller: Caller) -> Infer:
    return valid_request(harness_bench, caller)


@pytest.fixture
def echo(caller: Caller, harness_subject: Subject) -> Echo:
    return Echo(caller, harness_subject)
