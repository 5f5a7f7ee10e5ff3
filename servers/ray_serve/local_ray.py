"""A one-node Ray cluster that talks to loopback only and reports nothing."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def cluster(**options: Any) -> Iterator[None]:
    """Enter this before Ray is imported. The options are those of `ray.init`."""
    # Ray keeps sockets below this folder, whose path must therefore fit in 43 bytes.
    with tempfile.TemporaryDirectory(prefix="", ignore_cleanup_errors=True) as home:
        _confine(Path(home))
        import ray

        ray.init(
            address="local",  # unlike `ray start`, this sends no notice that usage reports are off
            num_gpus=0,
            resources={"TPU": 0},  # counting TPUs asks a metadata address
            include_dashboard=False,
            _temp_dir=home,
            **options,
        )
        try:
            yield
        finally:
            ray.shutdown()


def _confine(home: Path) -> None:
    # Without this file Ray asks cloud metadata addresses where it runs. It has no switch for that.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        # Despite its name, this puts every Ray process on 127.0.0.1 on Linux too.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        # Under `uv run`, Ray would upload the working directory and start workers through uv.
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
        # The cluster's own ports run code for whoever calls, so other local users are kept out.
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_AUTH_SKIP_METRICS="1",
    )
