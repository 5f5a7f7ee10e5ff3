"""A V2 gRPC server on loopback for `benchmarks.large_rows`. It prints its port."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np

from harness.codecs.tensors import from_raw
from harness.protos import inference

WIDTH = 10_000
MODELS = {
    "images": ("FP32", [-1, 3, 224, 224], [-1, 1]),
    "texts": ("BYTES", [-1, 1], [-1, 1]),
    "outputs": ("FP32", [-1, 1], [-1, WIDTH]),
}


def metadata(request: Any) -> Any:
    datatype, takes, gives = MODELS[request.name]
    return inference.ModelMetadataResponse(
        name=request.name,
        platform="benchmark",
        inputs=[{"name": "x", "datatype": datatype, "shape": takes}],
        outputs=[{"name": "y", "datatype": "FP32", "shape": gives}],
    )


def infer(request: Any) -> Any:
    """Each row starts with its number, which is also its answer or the start of it."""
    (tensor,) = request.inputs
    rows = from_raw("x", tensor.datatype, list(tensor.shape), request.raw_input_contents[0])
    firsts = rows.reshape(len(rows), -1)[:, 0]
    numbers = np.array([text[:8] for text in firsts] if rows.dtype == object else firsts, "f4")
    answers = numbers[:, None] + np.arange(MODELS[request.model_name][2][1], dtype="f4")
    return inference.ModelInferResponse(
        model_name=request.model_name,
        id=request.id,
        outputs=[{"name": "y", "datatype": "FP32", "shape": answers.shape}],
        raw_output_contents=[answers.tobytes()],
    )


CALLS: dict[str, Callable[[Any], Any]] = {
    "ServerLive": lambda _: inference.ServerLiveResponse(live=True),
    "ServerReady": lambda _: inference.ServerReadyResponse(ready=True),
    "ServerMetadata": lambda _: inference.ServerMetadataResponse(name="benchmark", version="1"),
    "ModelReady": lambda _: inference.ModelReadyResponse(ready=True),
    "ModelMetadata": metadata,
    "ModelInfer": infer,
}


def handler(name: str) -> Any:
    return grpc.unary_unary_rpc_method_handler(
        lambda request, _: CALLS[name](request).SerializeToString(),
        getattr(inference, f"{name}Request").FromString,
    )


if __name__ == "__main__":
    service = grpc.method_handlers_generic_handler(
        "inference.GRPCInferenceService", {name: handler(name) for name in CALLS}
    )
    options = [("grpc.max_receive_message_length", -1)]
    server = grpc.server(ThreadPoolExecutor(4), [service], options=options)
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    server.start()
    server.wait_for_termination()
