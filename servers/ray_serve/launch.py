"""A one-node Ray cluster that serves the taxi app, talks to loopback only and reports nothing."""

import argparse
import signal
import threading

import local_ray


def run(ports: argparse.Namespace) -> None:
    from ray import serve
    from taxi_app import Taxi

    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--http-port", type=int, required=True)
    parser.add_argument("--grpc-port", type=int, required=True)
    parser.add_argument("--metrics-port", type=int, required=True)
    ports = parser.parse_args()
    with local_ray.cluster(
        num_cpus=1,
        object_store_memory=80 * 2**20,
        runtime_env={"worker_process_setup_hook": "loopback.install"},
        _metrics_export_port=ports.metrics_port,
    ):
        run(ports)


if __name__ == "__main__":
    main()
