"""The probe models for Seldon's Python wrapper. docs/reference/probes.md says what each must do."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf import json_format
from seldon_core.flask_utils import SeldonMicroserviceException
from seldon_core.user_model import SeldonResponse
from seldon_core.utils import json_to_seldon_message

Json = dict[str, Any]


def _reply(data: Any, names: Iterable[str] = ()) -> SeldonResponse:
    tags = {"probe_call": "call", "probe_shared": "call", "probe_names": ",".join(names)}
    size = data.size if isinstance(data, np.ndarray) else 0
    return SeldonResponse(data, tags, [{"type": "GAUGE", "key": "probe_size", "value": size}])


class Component:
    """Every ordinary hook."""

    def predict(self, payload: Any, names: Iterable[str], meta: Any = None) -> SeldonResponse:
        match payload if isinstance(payload, str) else None:
            case "probe:fail":
                raise RuntimeError("the probe failed on purpose")
            case "probe:refuse":
                raise SeldonMicroserviceException("the probe refused on purpose")
            case "probe:nan":
                payload = np.array([np.nan, np.inf, -np.inf, 1.5])
        return _reply(payload, names)

    def transform_input(self, array: Any, names: Any, meta: Any = None) -> SeldonResponse:
        return _reply(array + 1)

    def transform_output(self, array: Any, names: Any, meta: Any = None) -> SeldonResponse:
        return _reply(array * 2)

    def route(self, array: Any, names: Any) -> SeldonResponse:
        return _reply(int(array.flat[0]))

    def aggregate(self, arrays: list[Any], names: Any) -> SeldonResponse:
        return _reply(np.sum(arrays, axis=0))

    def send_feedback(
        self, array: Any, names: Any, reward: float, truth: Any, routing: int | None
    ) -> SeldonResponse:
        branch = -1 if routing is None else routing
        return _reply(np.array([reward, branch, array.sum(), truth.sum()]))

    def tags(self) -> Json:
        return {"probe_model": "model", "probe_shared": "model"}

    def metrics(self) -> list[Json]:
        return [
            {"type": "COUNTER", "key": "probe_calls", "value": 2, "tags": {"origin": "probe"}},
            {"type": "TIMER", "key": "probe_time", "value": 250},
        ]


def _array(message: Json) -> Any:
    return np.array(message["data"]["ndarray"])


def _answer(method: str, request: Json) -> Any:
    match method:
        case "predict":
            return _array(request)
        case "transform_input":
            return _array(request) + 1
        case "transform_output":
            return _array(request) * 2
        case "route":
            return _array(request)[:1, :1]
        case "aggregate":
            return np.sum([_array(message) for message in request["seldonMessages"]], axis=0)
    branch = request["response"].get("meta", {}).get("routing", {}).get("probe", -1)
    sums = [_array(request[part]).sum() for part in ("request", "truth")]
    return np.array([request.get("reward", 0), branch, *sums])


def _whole_message_hook(method: str, *, always_json: bool = False) -> Any:
    """A hook that is given the whole request: a dict on REST, a protobuf message on gRPC."""

    def hook(self: object, request: Any) -> Any:
        is_json = isinstance(request, dict)
        document = request if is_json else json_format.MessageToDict(request)
        reply: Json
        if document.get("strData") == "probe:refuse":
            info = "the probe refused on purpose"
            reply = {"status": {"status": "FAILURE", "code": 400, "info": info}}
        else:
            metrics = [{"type": "COUNTER", "key": "probe_calls", "value": 2}]
            reply = {
                "data": {"ndarray": _answer(method, document).tolist()},
                "meta": {"routing": {"probe": 1}, "metrics": metrics},
            }
        return reply if is_json or always_json else json_to_seldon_message(reply)

    return hook


class Raw:
    predict_raw = _whole_message_hook("predict")
    transform_input_raw = _whole_message_hook("transform_input")
    transform_output_raw = _whole_message_hook("transform_output")
    route_raw = _whole_message_hook("route")
    aggregate_raw = _whole_message_hook("aggregate")
    send_feedback_raw = _whole_message_hook("send_feedback")


class Legacy:
    predict_rest = predict_grpc = _whole_message_hook("predict")
    transform_input_grpc = _whole_message_hook("transform_input")
    transform_output_grpc = _whole_message_hook("transform_output")
    route_grpc = _whole_message_hook("route")
    aggregate_grpc = _whole_message_hook("aggregate")
    # The wrapper parses this hook's result as JSON, despite its name.
    send_feedback_grpc = _whole_message_hook("send_feedback", always_json=True)
