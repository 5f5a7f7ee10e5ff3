"""The first draft for rows from a log, which shows the body that its server took."""

from collections.abc import Iterable
from pkgutil import resolve_name

from harness.data import DataFile
from harness.data.formats.log.records import is_log
from harness.data.formats.log.shapes.base import LoggedShape
from harness.init.address import Keys
from harness.init.discovery.base import Draft
from harness.init.envelope import find_envelope
from harness.protocols import TRAITS
from harness.target import validated
from harness.target.data import Data

_ROWS = 256


def logged_first(endpoints: Iterable[Keys], data: Keys) -> list[Keys]:
    """Those that would send the logged body come first."""
    if not is_log(spec := validated(Data, data)) or not (log := DataFile(spec).log):
        return list(endpoints)
    return sorted(endpoints, key=lambda each: _request_keys(log.shape, each) is None)


def logged_draft(draft: Draft) -> Draft | None:
    """None unless the rows come from a log whose bodies this endpoint could send."""
    spec = draft.as_target().data_named()
    if not is_log(spec) or not (log := (file := DataFile(spec)).log):
        return None
    shape, traits = log.shape, TRAITS[draft.endpoint["protocol"]]
    # V2's keys come from the model's metadata, and the log supplies its tensors.
    if traits.declares_datatypes or (keys := _request_keys(shape, draft.endpoint)) is None:
        return None
    if not log.outputs and "request_path" in traits.envelope_keys:
        return draft | find_envelope(draft, [Draft(endpoint=keys)], file.sample(_ROWS))
    own: Keys = {} if log.is_whole or not log.outputs else {"outputs": log.outputs}
    if shape.is_bare and shape.encoding not in traits.one_row_encodings:
        own["max_batch"] = 1
    if shape.reply_path is not None and shape.protocol == draft.endpoint["protocol"]:
        keys["reply_path"] = shape.reply_path
    return Draft(own, keys) | draft


def _request_keys(shape: LoggedShape, endpoint: Keys) -> Keys | None:
    keys: Keys = {"request_fields": shape.request_fields} if shape.request_fields else {}
    if endpoint["protocol"] == shape.protocol:
        path = {"request_path": shape.request_path} if shape.request_path else {}
        return {"encodings": [shape.encoding]} | path | keys
    # A protocol that fixes the place of its rows has an encoding for each such place.
    presets = getattr(resolve_name(TRAITS[endpoint["protocol"]].codec), "presets", {})
    fitting = [name for name, (key, _) in presets.items() if key == shape.request_path]
    exact = [name for name in fitting if presets[name][1] == shape.encoding]
    return {"encodings": (exact or fitting)[:1]} | keys if fitting else None
