"""Each thing that the ingress demands is needed, and its absence is not blamed on the server."""

import tomllib

import pytest

from harness import HarnessError, connect, load_data, make_target
from harness.asking.preflight import make_contact
from harness.target.access import Tls
from tests.support.command import harness
from tests.support.fakes.serving import http_server
from tests.support.issuer import Issuer, oauth
from tests.support.nginx import Gate, ingress
from tests.support.pki import certificates

pytestmark = pytest.mark.nginx


@pytest.fixture(scope="module")
def data(fronted):
    return load_data(fronted["v2"].target.data[0])


def contact(server, protocol, data, **changes):
    target = server.target
    with connect(target, target.endpoint(protocol).model_copy(update=changes)) as client:
        make_contact(client, data)


@pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])
@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"auth": None}, "`auth`"),
        ({"headers": {}}, "`url`"),
        ({"authority": None}, "(?i)trusted|verif"),
        ({"tls": None}, "(?i)trusted|verif"),
    ],
    ids=["auth", "headers", "authority", "ca"],
)
def test_leaving_out(fronted, data, protocol, changes, advice):
    with pytest.raises(HarnessError, match=advice):
        contact(fronted["v2"], protocol, data, **changes)


@pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])
def test_leaving_out_the_client_certificate(fronted, data, protocol):
    only_ca = Tls(ca=fronted["v2"].target.endpoint().tls.ca)
    with pytest.raises(HarnessError, match="`tls`"):
        contact(fronted["v2"], protocol, data, tls=only_ca)


@pytest.mark.parametrize("protocol", ["seldon-rest", "seldon-grpc"])
def test_leaving_out_the_gateway(fronted, data, protocol):
    with pytest.raises(HarnessError, match="`url`"):
        contact(fronted["seldon"], protocol, data, gateway=None)


@pytest.mark.parametrize("protocol", ["seldon-rest", "seldon-grpc"])
def test_another_ca_is_not_trusted(fronted, data, tmp_path, protocol):
    certificates(tmp_path)
    with pytest.raises(HarnessError, match=r"(?i)trusted|verif"):
        contact(fronted["seldon"], protocol, data, tls=Tls(ca=tmp_path / "ca.pem"))


def test_init_names_the_option_that_is_missing(fronted, tmp_path):
    endpoint = fronted["v2"].target.endpoint()
    words = ["init", endpoint.url, "--out", tmp_path / "t.toml", "--authority", endpoint.authority]
    assert "--ca" in harness(*words).text
    assert "--cert" in harness(*words, "--ca", endpoint.tls.ca).text


def test_tokens_come_through_the_same_ingress(fronted, data, tmp_path):
    """As with Seldon's own gateway, where the issuer shares the model's name and CA."""
    with http_server(Issuer()) as url:
        gate = Gate(
            tls=True,
            mutual=True,
            authority="models.example.test",
            token_check=f"{url}/check",
            directives=f"location = /token {{ proxy_pass {url}; }}",
        )
        with ingress(tmp_path, fronted["seldon"].direct, gate) as file:
            table = tomllib.loads(file.read_text())
            table["endpoints"][0]["auth"] = oauth(table["endpoints"][0]["url"])
            with connect(make_target(table, tmp_path)) as client:
                assert len(client.predict(data.take([0])).outputs["predict_proba"]) == 1
