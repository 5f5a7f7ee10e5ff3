"""What seldon-core's microservice does with a request's bytes, and with a model's array."""

import json

import numpy as np
from answering import descriptor_files
from seldon_core import utils
from seldon_core.proto import prediction_pb2
from seldon_core.user_model import SeldonComponent


def _parts(transport, body):
    if transport == "rest":
        request = json.loads(body)
        return request, utils.extract_request_parts_json(request)
    if transport == "grpc":
        request = prediction_pb2.SeldonMessage.FromString(body)
    else:  # the JSON read strictly by the schema, as a gateway in front of gRPC does
        request = utils.json_to_seldon_message(json.loads(body))
    return request, utils.extract_request_parts(request)


def read(transport, body):
    _, (features, meta, data, _) = _parts(transport, body)
    names = data["names"] if isinstance(data, dict) else data.names
    return {
        "values": features.tolist(),
        "dtype": features.dtype.name,
        "names": list(names),
        "tags": (meta or {}).get("tags", {}),
    }


def write(transport, request_body, values, dtype, tags):
    request, _ = _parts(transport, request_body)
    answer = np.array(values, dtype) if dtype else values
    build = utils.construct_response_json if transport == "rest" else utils.construct_response
    reply = build(SeldonComponent(), False, request, answer, runtime_tags=tags)
    return json.dumps(reply).encode() if transport == "rest" else reply.SerializeToString()


def schema():
    return descriptor_files(prediction_pb2.DESCRIPTOR)
