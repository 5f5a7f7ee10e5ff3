"""The probe models of docs/reference/probes.md, and their Prometheus page, with faults to plant."""

import threading
from collections import defaultdict

import numpy as np

from tests.support.fakes.model import BadInput
from tests.support.fakes.seldon_payloads import read_payload, write_payload

KINDS = ("component", "quiet", "raw", "legacy")
_LABELS = {
    "transform-input": "inputtransform",
    "transform-output": "outputtransform",
    "route": "router",
    "send-feedback": "feedback",
}
_REFUSAL = "the probe refused on purpose"


class Registry:
    def __init__(self, has):
        self.has = has
        self._series, self._lock = defaultdict(float), threading.Lock()
        self._exported = {}

    def record(self, metrics, method):
        has = self.has
        method = "predict" if has("one_method_label") else _LABELS.get(method, method)
        for metric in metrics:
            tags = {"method": method} | ({} if has("no_labels") else metric.get("tags", {}))
            labels = ",".join(f'{name}="{value}"' for name, value in tags.items())
            with self._lock:
                self._record(metric["type"], metric["key"], metric["value"], labels)

    def _record(self, kind, key, value, labels):
        has, series = self.has, self._series
        if kind == "COUNTER":
            ending = "" if has("bare_counter") else "_total"
            series[key + ending, labels] += 1 if has("counts_calls") else value
        elif kind == "GAUGE":
            series[key, labels] = max(value, series[key, labels] * has("gauge_keeps_most"))
        else:
            series[f"{key}_count", labels] += 2 if has("observes_twice") else 1
            series[f"{key}_sum", labels] += value if has("timer_in_ms") else value / 1000
            placed = value if has("buckets_in_ms") else value / 1000
            for bound in () if has("summary_timer") else ("0.1", "0.25", "1", "+Inf"):
                series[f"{key}_bucket", f'{labels},le="{bound}"'] += placed <= float(bound)

    def page(self):
        with self._lock:
            shown, self._exported = self._exported, dict(self._series)
            shown = shown if self.has("exports_late") else self._exported
        lines = [f"{name}{{{labels}}} {value}\n" for (name, labels), value in shown.items()]
        torn = ['process_seconds{mode="us'] if self.has("torn_page") else []
        return "".join(lines + torn).encode()


class Probe:
    def __init__(self, kind, has):
        self.kind, self.has = kind, has
        self.registry = Registry(has)
        self._last_puid = None

    def answer(self, method, document):
        messages = document.get("seldonMessages") or [document.get("request", document)]
        if self.kind in ("raw", "legacy"):
            return self._whole_message(method, document, messages)
        result = self._compute(method, document, messages)
        reply = write_payload(result, messages[0], self.has)
        return reply | {"meta": self._meta(method, document, messages, result)}

    def _compute(self, method, document, messages):
        has = self.has
        first, *others = [read_payload(message, has) for message in messages]
        match method, first if isinstance(first, str) else None:
            case _, "probe:fail" if not has("swallows_exceptions"):
                raise RuntimeError("the probe failed on purpose")
            case _, "probe:refuse":
                raise BadInput("bad data" if has("loses_message") else _REFUSAL)
            case _, "probe:nan":
                return np.array([np.nan, np.inf, -np.inf, 1.5])
            case "transform-input", _:
                return first if has("skips_transform") else first + 1
            case "transform-output", _:
                return first * 2
            case "route", _:
                return first[0, :1] if has("flat_branch") else first[:1, :1]
            case "aggregate", _:
                return sum(others[:1] if has("aggregates_two") else others, first)
            case "send-feedback", _:
                routing = document["response"]["meta"]["routing"]
                branch = routing["other" if has("another_units_branch") else "probe"]
                truth = read_payload(document["truth"], has)
                return np.array([document["reward"], branch, first.sum(), truth.sum()])
        return first

    def _whole_message(self, method, document, messages):
        has = self.has
        if document.get("strData") == "probe:refuse":
            failure = {"status": {"status": "FAILURE", "code": 400, "info": _REFUSAL}}
            return {} if has("drops_raw_status") else failure
        result = self._compute(method, document, messages)
        if has(f"bypasses_{self.kind}_hooks"):
            result = np.array([])
        metrics = [{"type": "COUNTER", "key": "probe_calls", "value": 2}]
        self.registry.record([] if has("raw_not_exported") else metrics, method)
        meta = {"metrics": metrics, "routing": {} if has("drops_routing") else {"probe": 1}}
        meta |= {"puid": "added"} if has("adds_to_raw") else {}
        return {"data": {"ndarray": result.tolist()}, "meta": meta}

    def _meta(self, method, document, messages, result):
        has = self.has
        sent = [message.get("meta", {}) for message in messages]
        passed = [] if method in ("route", "send-feedback") else sent
        passed = passed[:1] if has("first_inputs_meta") else passed
        path = {} if has("no_own_path") else {"probe": "probe:1"}
        path |= {unit: image for m in passed for unit, image in m.get("requestPath", {}).items()}
        puid = sent[0].get("puid", self._last_puid if has("reuses_puid") else None)
        self._last_puid = puid = "assigned" if has("assigns_puid") else puid
        return {
            "tags": self._tags(method, passed, messages[0].get("data", {}).get("names", [])),
            "metrics": self._metrics(method, document, passed, getattr(result, "size", 0)),
            "requestPath": path,
        } | ({"puid": puid} if puid else {})

    def _tags(self, method, passed, names):
        sent = {key: value for meta in passed for key, value in meta.get("tags", {}).items()}
        own = {"probe_model": "model", "probe_call": "call", "probe_shared": "call"}
        own["probe_names"] = ",".join(sorted(names) if self.has("sorts_names") else names)
        if self.has("tags_only_predictions") and method != "predict":
            return sent
        return own | sent if self.has("request_tags_win") else sent | own

    def _metrics(self, method, document, passed, size):
        has = self.has
        own = [
            {"type": "COUNTER", "key": "probe_calls", "value": 2, "tags": {"origin": "probe"}},
            {"type": "TIMER", "key": "probe_time", "value": 250},
            {"type": "GAUGE", "key": "probe_size", "value": size},
        ]
        is_quiet = self.kind == "quiet"
        self.registry.record([] if is_quiet and has("quiet_not_exported") else own, method)
        if method == "send-feedback" and not has("feedback_not_counted"):
            counts = {"feedback": 1, "feedback_reward": document["reward"]}
            for name, value in counts.items():
                counter = {"type": "COUNTER", "key": f"seldon_api_model_{name}", "value": value}
                self.registry.record([counter], method)
        sent = [metric for meta in passed for metric in meta.get("metrics", [])]
        if is_quiet and not has("never_quiet"):
            return [] if has("too_quiet") else sent
        if has("numeric_enums"):
            own = [m | {"type": ["COUNTER", "GAUGE", "TIMER"].index(m["type"])} for m in own]
        return own + sent if has("own_metrics_first") else sent + own
