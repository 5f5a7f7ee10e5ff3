"""What `harness init` reads from a V2 model's metadata, and what it tries where that is silent."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from harness.codecs.layout import lacks_batch
from harness.codecs.tensors import datatype_of
from harness.data import Dataset
from harness.init.discovery.base import Description, Draft, Feature
from harness.rows import find_name, is_ragged, lacks_value
from harness.target.data import Input

CONFIG_EXTENSION = "model_configuration"
UNDECLARED_OUTPUTS = ("predict_proba",)
"""MLServer's scikit-learn and XGBoost runtimes give this only to a request that names it."""

# Field numbers in Triton's ModelConfigResponse, ModelConfig and ModelInput.
_CONFIG, _MAX_BATCH_SIZE, _INPUT, _NAME, _OPTIONAL = 1, 4, 5, 1, 8
_ABOUT_SEQUENCES = re.compile(r"(?i)sequence.(id|start)|correlation.id|start flag")


@dataclass(frozen=True)
class Config:
    """The part of Triton's model configuration that metadata leaves out."""

    max_batch_size: int
    optional: frozenset[str]

    @classmethod
    def from_json(cls, document: Any) -> Self | None:
        with suppress(TypeError, KeyError, ValueError, AttributeError):
            optional = [each["name"] for each in document.get("input", ()) if each.get("optional")]
            return cls(int(document["max_batch_size"]), frozenset(optional))
        return None

    @classmethod
    def from_proto(cls, reply: Any) -> Self | None:
        with suppress(TypeError, KeyError, ValueError, DecodeError):
            config = _fields(_fields(reply.SerializeToString())[_CONFIG][0])
            inputs = map(_fields, config.get(_INPUT, ()))
            optional = [each[_NAME][0].decode() for each in inputs if any(each.get(_OPTIONAL, ()))]
            return cls(int(config.get(_MAX_BATCH_SIZE, [0])[0]), frozenset(optional))
        return None


def _fields(message: bytes) -> dict[int, list[Any]]:
    fields: dict[int, list[Any]] = {}
    unknown: Any = UnknownFieldSet(Empty.FromString(message))
    for field in unknown:
        fields.setdefault(field.field_number, []).append(field.data)
    return fields


def description(
    inputs: Sequence[Input], outputs: Sequence[Input], config: Config | None
) -> Description:
    inputs = _marked(inputs, config.optional if config else frozenset())
    has_fixed_input = any(map(lacks_batch, inputs))
    batch_axes: tuple[bool, ...] = (True, False)
    if config and config.max_batch_size > 0:
        batch_axes = (True,)
    elif config and (has_fixed_input or any(spec.shape == () for spec in inputs)):
        batch_axes = (False,)
    # Metadata that gives no shape reads as [] too, so that says nothing about an output.
    has_fixed_outputs = bool(outputs) and all(o.shape and o.shape[0] != -1 for o in outputs)
    return Description(
        features=list(map(_feature, inputs)),
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        batch_axes=batch_axes,
        declares_batch=batch_axes == (True,) or not (has_fixed_input or has_fixed_outputs),
        most_rows=config.max_batch_size if config and config.max_batch_size > 0 else None,
        marks_optional=config is not None,
    )


def _feature(spec: Input) -> Feature:
    shape = (spec.shape or ())[0 if lacks_batch(spec) else 1 :]
    return Feature(spec.name, spec.datatype, () if shape == (1,) else shape, optional=spec.optional)


def _marked(inputs: Sequence[Input], optional: frozenset[str]) -> list[Input]:
    return [s.model_copy(update={"optional": s.optional or s.name in optional}) for s in inputs]


def guesses(
    about: Description, data: Dataset, parameters: dict[str, Any], *, batch_axis: bool
) -> Iterator[Draft]:
    """Ways to make the rows into tensors, the likeliest first."""
    known = list(data.inputs or about.inputs)
    inputs = _marked(known, frozenset(spec.name for spec in about.inputs if spec.optional))
    if batch_axis:  # Some metadata gives the shape of one row, for a model that takes batches.
        inputs = [
            s.model_copy(update={"shape": (-1, *(s.shape or ()))}) if lacks_batch(s) else s
            for s in inputs
        ]

    def sending(tensors: list[Input]) -> Draft:
        is_usual = tensors == known and (data.inputs or not any(s.optional for s in tensors))
        return Draft() if is_usual else Draft(data={"inputs": [s.as_keys() for s in tensors]})

    absent = frozenset(spec.name for spec in inputs if _is_ever_absent(spec, data))
    columns = data.rows.columns
    # A column that no input takes is more likely an absent input under another name.
    takes_all = all(find_name(name, [spec.name for spec in inputs]) for name in columns)
    if not about.marks_optional and takes_all and 0 < len(absent) < len(inputs):
        yield sending(_marked(inputs, absent))
    yield sending(inputs)
    if batch_axis and not about.marks_optional and "content_type" not in parameters:
        # MLServer makes a DataFrame of the inputs, and over gRPC leaves text as bytes unless told.
        own = [
            Input.model_validate({"name": n, "datatype": datatype_of(c)})
            for n, c in columns.items()
        ]
        as_text = {"content_type": "str"}
        frame = [
            s.model_copy(update={"parameters": as_text | s.parameters})
            if s.datatype == "BYTES"
            else s
            for s in inputs or own
        ]
        yield sending(frame) | Draft({"parameters": parameters | {"content_type": "pd"}})


def _is_ever_absent(spec: Input, data: Dataset) -> bool:
    """A missing number or text is a value that a model may take. A missing tensor is not."""
    if (name := find_name(spec.name, data.rows.names)) is None:
        return True
    column = data.rows.columns[name]
    return is_ragged(column) and bool(lacks_value(column).any())


def parameter_advice(refusal: str) -> str:
    if _ABOUT_SEQUENCES.search(refusal):
        return (
            "the model keeps sequences, so it needs `parameters` that cannot be guessed; to make "
            "each request a whole sequence, add --parameter sequence_id=1 "
            "--parameter sequence_start=true --parameter sequence_end=true and --force"
        )
    if "parameter" in refusal.lower():
        return "if it needs request `parameters`, add --parameter NAME=VALUE and --force"
    return ""
