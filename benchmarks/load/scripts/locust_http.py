"""Stock Locust's fastest HTTP user. The body is encoded once, and the answer is not read."""

import os
from pathlib import Path

from locust import FastHttpUser, constant, constant_throughput, task

BODY = Path("request.json").read_bytes()
HEADERS = {"content-type": "application/json"}
PACE = float(os.environ.get("REQUESTS_PER_USER_SECOND", 0))


class Caller(FastHttpUser):
    wait_time = constant_throughput(PACE) if PACE else constant(0)

    @task
    def infer(self) -> None:
        self.client.post("/v2/models/null/infer", data=BODY, headers=HEADERS)  # type: ignore[arg-type]
