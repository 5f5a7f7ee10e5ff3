"""Tells a url with the wrong scheme from a broken server, once a first call has failed."""

import ssl
import time

from harness.clients.transport.address import Address
from harness.errors import Unreachable

SEE_TRUST = "see `tls.ca`, `authority`"
_HANDSHAKE_S = 2.0


def refuse_if_tls(address: Address, deadline: float) -> None:
    """Raise Unreachable if the url is plain but its port answers a TLS handshake.

    Only the handshake is sent, so nothing rests on the certificate.
    """
    patience = min(deadline - time.monotonic(), _HANDSHAKE_S) / 2
    if address.secure or address.forwarder or patience <= 0:
        return
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2", "http/1.1"])
    try:
        with address.open_socket(patience) as sock:
            context.wrap_socket(sock, server_hostname=address.server_name).close()
    except ssl.SSLError as error:
        if "ALERT" not in (error.reason or ""):  # an alert, say for a client certificate, is TLS
            return
    except OSError:
        return
    secure = address.origin.replace("://", "s://", 1)
    raise Unreachable.because(
        f"{address.origin} speaks TLS", code="wrong-scheme", advice=f"write {secure} in `url`"
    ) from None
