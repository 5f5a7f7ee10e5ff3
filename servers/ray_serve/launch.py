"""A one-node Ray cluster that serves the taxi app, talks to loopback only and reports nothing."""

import argparse
import os
import secrets
import signal
import tempfile
import threading
from pathlib import Path


def confine(home: Path) -> None:
    """Must run before Ray is imported."""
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


def run(ports: argparse.Namespace, home: str) -> None:
    import ray
    from ray import serve
    from taxi_app import Taxi

    ray.init(
        address="local",  # unlike `ray start`, this sends no notice that usage reports are off
        num_cpus=1,
        num_gpus=0,
        resources={"TPU": 0},  # counting TPUs asks a metadata address
        include_dashboard=False,
        object_store_memory=80 * 2**20,
        runtime_env={"worker_process_setup_hook": "loopback.install"},
        _temp_dir=home,
        _metrics_export_port=ports.metrics_port,
    )
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    try:
        serve.start(
            http_options={"host": "127.0.0.1", "port": ports.http_port},
            # This has no `host`. The hook in loopback.py sets it.
            grpc_options={
                "port": ports.grpc_port,
                "grpc_servicer_functions": ["v2_messages.add_service"],
            },
        )
        serve.run(Taxi.bind(), name="taxi", route_prefix="/")  # type: ignore[attr-defined]
        stopping.wait()
        serve.shutdown()
    finally:
        ray.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--http-port", type=int, required=True)
    parser.add_argument("--grpc-port", type=int, required=True)
    parser.add_argument("--metrics-port", type=int, required=True)
    ports = parser.parse_args()
    # Ray keeps sockets below this folder, whose path must therefore fit in 43 bytes.
    with tempfile.TemporaryDirectory(prefix="", ignore_cleanup_errors=True) as home:
        confine(Path(home))
        run(ports, home)


if __name__ == "__main__":
    main()
