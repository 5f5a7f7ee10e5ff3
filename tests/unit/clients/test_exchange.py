from harness._util.text import keep_secret
from harness.clients import Response


def test_a_printed_response_hides_an_echoed_secret():
    secret = keep_secret("an-echoed-credential")
    response = Response(401, {"x-seen": secret}, f"bad token {secret}".encode())
    assert repr(response) == "<Response 401, 30 bytes>"
