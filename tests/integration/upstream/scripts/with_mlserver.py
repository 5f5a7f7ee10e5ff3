"""What MLServer does with a request's bytes, and with a model's array."""

import numpy as np
from answering import descriptor_files
from mlserver import types
from mlserver.codecs import NumpyCodec, PandasCodec, StringCodec
from mlserver.grpc import converters, dataplane_pb2
from mlserver.rest.responses import Response


def _request(encoding, body):
    if encoding == "json":
        return types.InferenceRequest.model_validate_json(body)
    message = dataplane_pb2.ModelInferRequest.FromString(body)
    return converters.ModelInferRequestConverter.to_types(message)


def read(encoding, body):
    request = _request(encoding, body)
    (tensor,) = request.inputs
    if tensor.datatype == "BYTES":
        values = np.array(StringCodec.decode_input(tensor), object).reshape(tensor.shape)
    else:
        values = NumpyCodec.decode_input(tensor)
    return {
        "values": values.tolist(),
        "dtype": values.dtype.name,
        "id": request.id,
        "outputs": [output.name for output in request.outputs],
        "tags": request.parameters.model_extra,
    }


def read_frame(encoding, body):
    request = _request(encoding, body)
    for tensor in request.inputs:
        tensor.parameters = None
    return PandasCodec.decode_request(request).to_dict("list")


def write(encoding, values, dtype, tags):
    if dtype == "object":
        output = StringCodec.encode_output("p", [text for row in values for text in row])
        output.shape = [len(values), len(values[0])]
    else:
        output = NumpyCodec.encode_output("p", np.array(values, dtype))
    reply = types.InferenceResponse(
        model_name="m", model_version="2", id="7", parameters=tags, outputs=[output]
    )
    if encoding == "json":
        return Response(reply.model_dump(exclude_unset=True)).body
    converter = converters.ModelInferResponseConverter
    return converter.from_types(reply, use_raw=encoding == "raw").SerializeToString()


def schema():
    return descriptor_files(dataplane_pb2.DESCRIPTOR)
