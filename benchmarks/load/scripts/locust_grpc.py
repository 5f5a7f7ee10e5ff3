"""Stock Locust with grpcio. The message is built once, and the answer is not checked."""

import time
from pathlib import Path

import grpc
from grpc.experimental import gevent as grpc_gevent
from locust import User, task

from harness.protos import inference

grpc_gevent.init_gevent()
REQUEST = inference.ModelInferRequest.FromString(Path("request.grpc").read_bytes()[5:])


class Caller(User):
    def on_start(self) -> None:
        self._call = grpc.insecure_channel(str(self.host)).unary_unary(
            "/inference.GRPCInferenceService/ModelInfer",
            request_serializer=inference.ModelInferRequest.SerializeToString,
            response_deserializer=inference.ModelInferResponse.FromString,
        )

    @task
    def infer(self) -> None:
        started, failure = time.perf_counter(), None
        try:
            self._call(REQUEST)
        except grpc.RpcError as error:
            failure = error
        self.environment.events.request.fire(
            request_type="grpc",
            name="infer",
            response_time=(time.perf_counter() - started) * 1000,
            response_length=0,
            exception=failure,
        )
