"""No check passes on a server that gives it nothing to judge.

Every check in the catalog meets three such servers:

- `constant` answers 0 to every row, and so do its probe models to anything.
- `silent` leaves out every optional field, and answers a bad request as if it were a good one.
- `refusing` answers a plain request for one row, so that the checks begin, and refuses all else.

A check that passes on one must be in `EVIDENCE`, under the reason why its fault would have shown.
"""

import re
import tomllib
from contextlib import ExitStack
from itertools import product
from xml.etree import ElementTree

import pytest
import tomli_w

from harness.asking.choosing import batches
from harness.clients import connect
from harness.data import load_data
from harness.report.formats.junit import junit_xml
from harness.results.conformance import Settings
from harness.suite.runner.catalog import all_checks
from harness.suite.runner.launcher import run_suite
from tests.support.fakes import fake_server
from tests.support.fakes.lifecycle import LIMIT_MB
from tests.support.fakes.serving import Reply

EVIDENCE = {
    "constant": {
        "A bad request got a real refusal, and a good one an answer after it": """
            dataframe.empty dataframe.error_body dataframe.error_kind dataframe.error_status
            dataframe.refusal seldon.errors.agreement seldon.errors.blame seldon.errors.body
            seldon.errors.recovery seldon.errors.refused seldon.errors.status
            seldon.errors.unknown_method v1.errors.body v1.errors.status
            v2.errors.body v2.errors.recovery v2.errors.refused
            v2.errors.status v2.errors.transports v2.metadata.error
        """,
        "The metrics are real, and follow the requests": """
            lifecycle.metrics_exact lifecycle.metrics_scrape metrics.counter metrics.gauge
            metrics.timer seldon.prometheus.counter seldon.prometheus.feedback
            seldon.prometheus.gauge seldon.prometheus.left_out seldon.prometheus.method
            seldon.prometheus.raw seldon.prometheus.tags seldon.prometheus.timer
            seldon.prometheus.timer_unit seldon.prometheus.while_busy
        """,
        "Tags, ids and versions are real, and do not depend on the answers": """
            lifecycle.batch_tags tags.isolation tags.model tags.request v2.infer.id
            v2.infer.id_newline v2.versions.default v2.versions.listed v2.versions.reported
            v2.versions.requested
        """,
        "The health and metadata calls are answered truly": """
            lifecycle.broken_model lifecycle.ready seldon.health.ping seldon.health.status
            seldon.metadata.agreement seldon.metadata.model v2.health.live v2.health.model_ready
            v2.health.ready v2.health.unknown_model v2.health.unready_model v2.health.unready_server
            v2.metadata.model v2.metadata.nulls v2.metadata.replies v2.metadata.server
            v2.metadata.signature v2.metadata.tensors v2.metadata.transports
            v2.metadata.unknown_model mlflow.health mlflow.version v1.models v1.status
        """,
        "The rule is that something is absent, and it is": """
            seldon.meta.metrics_left_out seldon.reply.metrics v2.infer.nulls
        """,
        "The rule is only that a request is taken": """
            seldon.feedback.accepted seldon.method.declared v2.datatypes.any
            v2.datatypes.clean_refusal v2.parameters.accepted
        """,
        "The rule is about a reply's form, whatever its values": """
            dataframe.content_type dataframe.reply seldon.reply.content_type seldon.reply.message
            seldon.reply.names v2.infer.field_types v2.infer.minimal v2.infer.model_name
            v2.infer.reply v2.outputs.all v2.outputs.only v2.parameters.reply
            v2.tensor.reply_nesting v1.reply
        """,
    },
    "silent": {
        "The answers are real, differ, and were compared": """
            accuracy.agreement accuracy.labels accuracy.rows consistency.batch_size
            consistency.column_order consistency.concurrent consistency.repeat consistency.resize
            consistency.row_order dataframe.any_labels dataframe.any_null dataframe.labels
            dataframe.orients dataframe.other_orients dataframe.stream dataframe.stream_failure
            dataframe.stream_timing dataframe.values lifecycle.batch_isolation lifecycle.batch_rows
            lifecycle.cancellation lifecycle.message_size lifecycle.overload seldon.errors.recovery
            seldon.predict.forms seldon.predict.layouts seldon.predict.services v2.errors.recovery
            v2.outputs.requested v2.tensor.column mlflow.records trace.malformed
        """,
        "Both transports took the same bad request, and so agree": """
            dataframe.error_kind seldon.errors.agreement v2.errors.transports
        """,
        "The rule is that something is absent, and it is": """
            seldon.reply.metrics v2.infer.nulls v2.metadata.nulls
        """,
        "The fields and calls that it judges are still there": """
            dataframe.content_type dataframe.empty dataframe.reply seldon.feedback.accepted
            seldon.health.ping seldon.health.status seldon.method.declared seldon.reply.content_type
            seldon.reply.message seldon.reply.names v2.health.live v2.health.model_ready
            v2.health.ready v2.health.unknown_model v2.infer.minimal v2.infer.model_name
            v2.infer.reply v2.metadata.error v2.metadata.model v2.metadata.server
            v2.metadata.unknown_model v2.parameters.accepted v2.tensor.reply_nesting
            v2.versions.default v2.versions.listed mlflow.health mlflow.version v1.models v1.reply
            v1.status
        """,
    },
    "refusing": {
        "It judges a refusal, or the good request after one": """
            dataframe.any_null dataframe.empty dataframe.error_kind dataframe.error_status
            dataframe.refusal seldon.errors.agreement seldon.errors.blame seldon.errors.recovery
            seldon.errors.refused seldon.errors.status seldon.errors.unknown_method
            v2.datatypes.clean_refusal v2.errors.recovery v2.errors.refused v2.errors.status
            v2.errors.transports v1.errors.body v1.errors.status
        """,
        "400 is the specification's own way to say not ready": """
            v2.health.unready_model v2.health.unready_server
        """,
        "It needs only requests for one row, which get real answers": """
            consistency.repeat dataframe.content_type lifecycle.batch_isolation lifecycle.batch_rows
            lifecycle.cancellation lifecycle.message_size lifecycle.metrics_exact
            lifecycle.metrics_scrape lifecycle.overload seldon.method.declared
            seldon.predict.services seldon.reply.content_type seldon.reply.message
            seldon.reply.metrics seldon.reply.names tags.isolation tags.model tags.request
            trace.malformed v1.reply accuracy.agreement accuracy.labels
        """,
    },
}
NOT_MET = {
    "auth.partial": "needs a client certificate; in test_auth.py a busy gate proves nothing",
    "dataframe.nulls": "needs rows with nulls; it rests on `ctx.sample`, as the others do",
    "isolation.models": "needs two models; test_isolation.py shows that twins prove nothing",
    **{
        check.id: "needs streams; test_stream.py has servers whose streams prove nothing"
        for check in all_checks()
        if check.id.startswith("stream.")
    },
    **{
        check.id: "needs texts; test_retrieval.py has constant servers, which pass nothing"
        for check in all_checks()
        if check.id.startswith(("embeddings.", "rerank."))
    },
} | dict.fromkeys(
    ["trace.continued", "trace.failure", "trace.headers", "trace.unsampled"],
    "needs spans; test_trace.py shows that none pass without spans of their own calls",
)

PARTS = ("two_outputs", "columns", "versions", "binary")
PROBES = ("v2_probes", "seldon_probes")
SILENCE = ("silent", "no_model_tags", "drops_request_tags", "no_signature", "no_metrics")
FLAGS = {"constant": ("constant", *PROBES), "silent": SILENCE, "refusing": PROBES}
SELDON = {
    "feedback": True,
    "methods": ["route"],
    "layouts": ["unnamed"],
    "metrics_in_replies": False,
}
LATENCY = {"objectives": ["p50<5s"], "rate": 40, "duration": 0.3, "warmup": 0.01}
LIFE = {"burst": 4, "max_request_mb": LIMIT_MB, "recover": 0.2}
_ASKS = re.compile("(Ready|Live|Metadata)$")
_PROBE_MARKS = (b"echo", b"/probe/", b"/component/", b"/raw/", b"/legacy/", b"/quiet/")


class Front:
    """Stands before a fake server, and takes away what checks could judge."""

    def __init__(self, kind):
        self.kind, self.plain_bodies, self.is_learning = kind, set(), True

    def __call__(self, answer):
        usual = []

        def front(call):
            is_plain = call.body in self.plain_bodies
            if self.is_learning and is_plain:
                usual.append(answer(call))
            if self.kind == "refusing" and not is_plain:
                return Reply(400 if "host" in call.headers else "INVALID_ARGUMENT")
            reply, asks = answer(call), call.method == "GET" or _ASKS.search(call.path)
            is_probe = any(mark in call.path.encode() + call.body[:8] for mark in _PROBE_MARKS)
            is_error = reply.status not in (200, "OK")
            is_replaced = {"constant": is_probe, "silent": is_error}.get(self.kind) and not asks
            return usual[0] if is_replaced and usual else reply

        return front

    def learn(self, target):
        """Notes the plain request for each row, and the usual reply to one."""
        data = load_data(target.data_named())
        for endpoint in target.endpoints:
            with connect(target, endpoint) as client:
                self.plain_bodies |= {client.prepare(row).body for row in batches(data, 1)}
                client.predict(data.take([0]))
        self.is_learning = False


def _serve(stack, folder, kind, name, **options):
    front, parts = Front(kind), PARTS if kind != "silent" else ("versions",)
    data = [{"file": f"{name}.csv", "label": "label", "ignore": ["expected"]}]
    options |= {"name": name, "wrap": front, "rows": 4, "data": data}
    options["numeric"] = kind == "constant"  # without metadata, numbers would go as one tensor
    fake = stack.enter_context(fake_server(folder, *FLAGS[kind], *parts, version="1", **options))
    if name.endswith("auth"):
        table = tomllib.loads(fake.file.read_text())
        table["endpoints"][0]["auth"] = {"api_key_env": "EVIDENCE_KEY"}
        fake.file.write_text(tomli_w.dumps(table))
    front.learn(fake.target)
    return fake.target


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The slow families meet each server on one protocol, and all the others on every one."""
    folder, targets, selection = tmp_path_factory.mktemp("evidence"), [], []
    rest = {"protocols": ["v2-rest"], "max_batch": 1}
    apart = {
        "life": (["lifecycle.*"], rest | {"life": LIFE}),
        "auth": (["auth.*", "dataframe.authorization"], {"protocols": ["dataframe"]}),
        "load": (["latency.*"], rest | {"latency": LATENCY}),
    }
    families = {f"{check.id.partition('.')[0]}.*" for check in all_checks()}
    apart["json"] = (["mlflow.*", "v1.*"], {"protocols": ["mlflow", "v1-rest"]})
    apart["main"] = (
        families
        - {"lifecycle.*", "auth.*", "latency.*", "mlflow.*", "v1.*", "embeddings.*", "rerank.*"},
        {"wrapper": True, "tracing": {}, "seldon": SELDON},
    )
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVIDENCE_KEY", "key-4f1b")
        for kind, (part, (patterns, options)) in product(EVIDENCE, apart.items()):
            if part == "load" and kind != "constant":
                continue  # valid requests get their answers there, and Locust is slow to start
            if part == "life" and kind != "constant":
                # The one would never be seen to stop, and the other never to start.
                options = options | {
                    "life": LIFE | dict.fromkeys(("start", "stop", "start_broken"))
                }
            targets.append(_serve(stack, folder, kind, f"{kind}_{part}", **options))
            selection += [f"--harness-check={pattern}/{kind}_{part}" for pattern in patterns]
        return run_suite(targets, Settings(disruptive=True, lifecycle=True), selection)


def _passed(report, kind):
    return {r.check for r in report.results if r.verified and r.target.startswith(kind)}


@pytest.mark.parametrize("kind", EVIDENCE)
def test_a_check_passes_only_where_its_evidence_is_present(report, kind):
    listed = " ".join(EVIDENCE[kind].values()).split()
    assert sorted(check for check in _passed(report, kind) if check not in listed) == []


@pytest.mark.parametrize("kind", EVIDENCE)
def test_no_check_is_listed_needlessly(report, kind):
    assert sorted(set(" ".join(EVIDENCE[kind].values()).split()) - _passed(report, kind)) == []


def test_every_check_meets_these_servers(report):
    met = {result.check for result in report.results if result.outcome != "unsupported"}
    assert {check.id for check in all_checks()} - met == NOT_MET.keys()
    assert not [r.message for r in report.results if r.not_run and not r.target.endswith("life")]


def test_rows_that_cannot_tell_say_what_to_change(report):
    results = [
        r for r in report.results if (r.target, r.check) == ("constant_main", "accuracy.rows")
    ]
    assert {(r.outcome, r.measured["telling_rows"]) for r in results} == {("inconclusive", 0)}
    assert "add rows whose answers differ" in results[0].message


def test_what_was_only_observed_is_no_pass_in_junit(report):
    cases = ElementTree.fromstring(junit_xml(report)).iter("testcase")
    green = [case for case in cases if all(child.tag == "properties" for child in case)]
    assert any(result.standing == "observed" for result in report.results)
    assert len(green) == sum(result.verified for result in report.results)
