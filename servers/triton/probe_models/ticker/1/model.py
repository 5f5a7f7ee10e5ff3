"""The `v2-stream` probe. Its contract is in harness/suite/checks/stream/probe.py."""

import threading
import time
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

_FINAL = triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self._running: list[int] = []

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy().item() for tensor in request.inputs()}
            sender = request.get_response_sender()
            threading.Thread(target=self._tick, args=[sender], kwargs=inputs, daemon=True).start()

    def _tick(self, sender: Any, start: int, count: int, pause_ms: int, fail_after: int) -> None:
        if count < 0:
            sender.send(_event(self._running.count(start)), _FINAL)
            return
        last = None
        self._running.append(start)
        for made in range(count):
            time.sleep(pause_ms / 1000 if made else 0)
            if sender.is_cancelled():
                break
            if made == fail_after:
                last = triton.InferenceResponse(error=triton.TritonError("failed on request"))
                break
            sender.send(_event(start + made))
        self._running.remove(start)
        sender.send(last, _FINAL)


def _event(tick: int) -> Any:
    return triton.InferenceResponse([triton.Tensor("tick", np.array([tick], np.int32))])
