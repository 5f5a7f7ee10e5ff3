"""What any model must do for KServe to send its V2 reply."""

import uuid
from typing import Any

from kserve import InferOutput, InferRequest, InferResponse
from numpy.typing import NDArray

Parameters = dict[str, Any]


def output(
    name: str, datatype: str, values: NDArray[Any], parameters: Parameters | None = None
) -> InferOutput:
    return InferOutput(name, list(values.shape), datatype, values, parameters)


def reply(
    request: InferRequest, outputs: list[InferOutput], parameters: Parameters
) -> InferResponse:
    if request.from_grpc:  # KServe cannot do this itself for an array of FP16
        for tensor in outputs:
            tensor.set_data_from_numpy(tensor.data)
    return InferResponse(
        request.id or str(uuid.uuid4()),  # KServe fails a REST reply that has no id
        request.model_name,
        outputs,
        parameters=parameters,
        use_binary_outputs=request.use_binary_outputs,
        requested_outputs=request.request_outputs,
    )
