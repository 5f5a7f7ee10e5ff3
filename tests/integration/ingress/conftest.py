"""MLServer and Seldon, each behind an nginx that demands all it can of a caller."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from harness import Target, load_target, open_targets
from tests.support.fakes.serving import http_server
from tests.support.issuer import CLIENT_SECRET, Issuer, oauth
from tests.support.nginx import API_KEY, TOKEN, Gate, ingress


@dataclass
class Fronted:
    direct: Target
    file: Path

    @property
    def target(self):
        return load_target(self.file)


@pytest.fixture(scope="package")
def issuer():
    return Issuer(life_s=1)


@pytest.fixture(scope="package")
def fronted(tmp_path_factory, issuer):
    """By family: `v2` and `seldon`."""
    secrets = {"API_KEY": API_KEY, "TOKEN": TOKEN, "CLIENT_SECRET": CLIENT_SECRET}
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, secrets))
        issuer_url = stack.enter_context(http_server(issuer))
        gates = {
            "v2": Gate(
                tls=True,
                mutual=True,
                prefix="/team/risk",
                authority="models.example.test",
                headers={"x-team": "risk"},
                auth={"api_key_env": "API_KEY", "bearer_env": "TOKEN"},
                secrets={"x-api-key": API_KEY, "authorization": f"Bearer {TOKEN}"},
            ),
            "seldon": Gate(
                tls=True,
                gateway={"namespace": "prod", "deployment": "taxi"},
                auth=oauth(issuer_url),
                token_check=f"{issuer_url}/check",
            ),
        }
        servers, found = stack.enter_context(open_targets(["mlserver", "seldon"])), {}
        for (family, gate), direct in zip(gates.items(), servers, strict=True):
            folder = tmp_path_factory.mktemp(family)
            found[family] = Fronted(
                direct, stack.enter_context(ingress(folder, direct, gate, name=family))
            )
        yield found
