"""Triton's client library, whose stubs cannot share a process with MLServer's."""

import numpy as np
from answering import descriptor_files
from tritonclient.grpc import InferInput, InferResult, service_pb2


def read(body):
    """The library reads only replies, whose tensors are laid out as those of requests."""
    request = service_pb2.ModelInferRequest.FromString(body)
    (tensor,) = request.inputs
    output = {"name": tensor.name, "datatype": tensor.datatype, "shape": tensor.shape}
    reply = service_pb2.ModelInferResponse(
        outputs=[output], raw_output_contents=request.raw_input_contents
    )
    values = InferResult(reply).as_numpy(tensor.name).tolist()
    return [[v.decode() if isinstance(v, bytes) else v for v in row] for row in values]


def write(values, dtype, datatype):
    array = np.array(values, dtype)
    tensor = InferInput("p", array.shape, datatype)
    tensor.set_data_from_numpy(array)
    output = {"name": "p", "datatype": datatype, "shape": array.shape}
    reply = service_pb2.ModelInferResponse(
        outputs=[output], raw_output_contents=[tensor._get_content()]
    )
    return reply.SerializeToString()


def schema():
    return descriptor_files(service_pb2.DESCRIPTOR)
