"""Reads what a gateway or a host means by its status. Every client's refusals pass through here."""

import re
from collections.abc import Mapping

from harness._util.text import sanitize
from harness.errors import Refused

_SAGEMAKER_STATUS = re.compile(rb'"OriginalStatusCode"\s*:\s*"?(\d{1,3})\b')
_TORCHSERVE_BAD_TOKEN = re.compile(rb'"type"\s*:\s*"InvalidKeyException"')
# The first is Envoy's local limiter, which sets no header. The second is how grpcio words a 429.
_LIMITER_TEXT = re.compile(rb"local_rate_limited|Received http2 header with status: 429")


def real_status(status: int | str, headers: Mapping[str, str], body: bytes) -> int | str:
    """The status that a plain server would have sent for the same cause."""
    if status == 424:  # SageMaker and Azure ML wrap the model's own status, 4xx or 5xx, in this.
        found = _SAGEMAKER_STATUS.search(body)
        inner = found[1].decode() if found else headers.get("ms-azureml-model-error-statuscode", "")
        if re.fullmatch("[45][0-9][0-9]", inner):
            return int(inner)
        return 502 if inner == "0" else status  # With 0, the model sent no reply.
    if status == 400 and "ThrottlingException" in headers.get("x-amzn-errortype", ""):
        return 429
    if status == 400 and _TORCHSERVE_BAD_TOKEN.search(body):
        return 401
    if status in (503, "UNAVAILABLE") and (
        "x-envoy-ratelimited" in headers or _LIMITER_TEXT.search(body)
    ):
        return 429 if status == 503 else "RESOURCE_EXHAUSTED"
    return status


def refusal(status: int | str, fields: Mapping[bytes, bytes], body: bytes) -> Refused:
    """For the tuned client, which keeps headers as bytes."""
    headers = {name.decode("latin-1"): text.decode("latin-1") for name, text in fields.items()}
    real = real_status(status, headers, body)
    return Refused(real, sanitize(body[:1000], 200), sent_as=None if real == status else status)
