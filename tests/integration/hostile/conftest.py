import ssl

import pytest

from tests.support.pki import certificates


@pytest.fixture(scope="session")
def server_tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    certificates(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    context.set_alpn_protocols(["h2", "http/1.1"])
    return context
