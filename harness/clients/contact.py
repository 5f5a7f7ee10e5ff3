"""The first call of a run, which tells a wrong address or credential from a faulty server."""

from harness.clients.base import Client
from harness.data import Dataset
from harness.errors import HarnessError, LimitExceeded, MalformedReply, Refused, Unreachable

CREDENTIALS = "check the endpoint's `auth` and `tls`"
_ADDRESS = "check the endpoint's `url` and `protocol`, and the target's `model` and `version`"
ADVICE: dict[int | str, str] = {
    **dict.fromkeys((401, 403, 407, "UNAUTHENTICATED", "PERMISSION_DENIED"), CREDENTIALS),
    **dict.fromkeys((404, 405, "NOT_FOUND", "UNIMPLEMENTED"), _ADDRESS),
    **dict.fromkeys((301, 302, 303, 307, 308), "redirects are not followed; put that in `url`"),
}
_ROWS_TO_TRY = 256


def make_contact(client: Client, data: Dataset | None) -> None:
    """Send one valid row. Raise HarnessError if the target, not the server, seems to be wrong.

    A timeout is raised as it is. Any other fault is left for the run itself to find.
    """
    try:
        if data is None:
            client.send(client.get("/"))  # any status shows that something listens
        else:
            fit = client.carriable(data.take(slice(_ROWS_TO_TRY)))
            client.accepted(client.send(client.prepare(fit.data.take([0]), fit.encoding)))
    except Unreachable as error:
        raise HarnessError(str(error)) from error
    except Refused as error:
        if error.status in ADVICE:
            advice = ADVICE[error.status]
            url = client.endpoint.url.partition("?")[0]  # a query may hold a key
            raise HarnessError(f"{url} answered {error}; {advice}") from error
    except (MalformedReply, LimitExceeded):
        pass
