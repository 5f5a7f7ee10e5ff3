"""The V1 client, which learns from the model's status how a missing number is written."""

from dataclasses import replace

from harness.clients.base import Client
from harness.clients.json.v1 import V1Codec
from harness.clients.status import TRANSIENT, has_status
from harness.errors import CallError


class V1Client(Client):
    bare_codec: V1Codec
    _codec: V1Codec | None = None

    @property
    def codec(self) -> V1Codec:
        if self._codec is None and not self.bare_codec.only_predicts:
            try:
                status = self._side_call(self.get(self.bare_codec.model_route()))
            except CallError:
                return self.bare_codec  # The prediction that follows will meet the same failure.
            if not has_status(status, TRANSIENT):
                is_tensorflow = status.ok and b'"model_version_status"' in status.body
                self._codec = replace(self.bare_codec, is_tensorflow=is_tensorflow)
        return self._codec or self.bare_codec

    def keep_codec(self) -> None:
        self._codec = self._codec or self.bare_codec
