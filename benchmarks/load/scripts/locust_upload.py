"""Stock Locust's fastest HTTP user. The form is encoded once, and the answer is not read."""

from pathlib import Path

from locust import FastHttpUser, task

BODY = Path("upload.body").read_bytes()
HEADERS = {"content-type": Path("upload.type").read_text()}


class Uploader(FastHttpUser):
    @task
    def upload(self) -> None:
        self.client.post("/upload", data=BODY, headers=HEADERS)  # type: ignore[arg-type]
