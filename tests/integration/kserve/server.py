"""KServe's Python ModelServer with a small model and the V2 probes, on loopback.

Runs in KServe's own environment, and takes KServe's options, such as --http_port.
"""

import uuid

import grpc
import kserve
import numpy as np
import uvicorn
from kserve import InferOutput, InferResponse
from kserve.errors import InvalidInput
from kserve.protocol.infer_type import to_http_parameters


def bind_loopback():
    """KServe has no option for the address at which it listens."""
    config, new_server = uvicorn.Config, grpc.aio.server

    def server(*args, **kwargs):
        made = new_server(*args, **kwargs)
        add_port = made.add_insecure_port
        made.add_insecure_port = lambda address: add_port(f"127.0.0.1:{address.split(':')[-1]}")
        return made

    uvicorn.Config = lambda *args, **kwargs: config(*args, **kwargs | {"host": "127.0.0.1"})
    grpc.aio.server = server


def output(name, datatype, values, parameters=None):
    return InferOutput(name, list(values.shape), datatype, values, parameters)


class Served(kserve.Model):
    def __init__(self, name, ready=True):
        super().__init__(name)
        self.ready = ready

    def reply(self, request, outputs, parameters=None):
        if request.from_grpc:  # KServe cannot do this itself for an array of FP16
            for tensor in outputs:
                tensor.set_data_from_numpy(tensor.data)
        return InferResponse(
            request.id or str(uuid.uuid4()),  # KServe fails a REST reply that has no id
            self.name,
            outputs,
            parameters=parameters,
            use_binary_outputs=request.use_binary_outputs,
            requested_outputs=request.request_outputs,
        )


class Linear(Served):
    def get_input_types(self):
        return [{"name": "features", "datatype": "FP64", "shape": [-1, 3]}]

    def get_output_types(self):
        return [
            {"name": "score", "datatype": "FP64", "shape": [-1]},
            {"name": "positive", "datatype": "BOOL", "shape": [-1]},
        ]

    def predict(self, request, headers=None):
        if [tensor.name for tensor in request.inputs] != ["features"]:
            raise InvalidInput("give one input, called features")
        features = request.inputs[0].as_numpy()
        if features.shape[1:] != (3,):
            raise InvalidInput("a row has three features")
        score = features @ [2.0, -1.0, 0.5]
        outputs = [output("score", "FP64", score), output("positive", "BOOL", score > 0)]
        return self.reply(request, outputs)


class Echo(Served):
    def predict(self, request, headers=None):
        return self.reply(request, [answer(tensor) for tensor in request.inputs], echoed(request))


def echoed(holder):
    parameters = to_http_parameters(holder.parameters or {})
    return {key: value for key, value in parameters.items() if key.startswith("probe_")}


def answer(tensor):
    if tensor.name == "reject":
        raise InvalidInput("rejected on request")
    if tensor.name == "crash":
        raise RuntimeError("crashed on request")
    values = tensor.as_numpy()
    if tensor.name == "sum":
        values = values.sum(axis=-1, dtype=values.dtype)
    if tensor.name == "type":
        values = np.array([type(values.flat[0]).__name__], object)
    return output(tensor.name, tensor.datatype, values, echoed(tensor))


if __name__ == "__main__":
    bind_loopback()
    model_server = kserve.ModelServer()
    model_server.register_model(Served("unready", ready=False))
    model_server.start([Linear("linear"), Echo("echo")])
