"""`--endpoint` touches nothing else."""

from harness.results.conformance import Settings
from harness.suite.runner.catalog import narrowed
from harness.suite.runner.launcher import run_suite
from harness.target import Target
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply, grpc_server, http_server


def test_other_endpoints_get_no_call_and_need_no_credentials(tmp_path):
    calls = []

    def production(call):
        calls.append(call.path)
        return Reply(500)

    with (
        http_server(production) as rest,
        grpc_server(production) as grpc,
        fake_server(tmp_path, protocols=("v2-rest",), life={}, rows=8) as fake,
    ):
        table = fake.target.model_dump(exclude_unset=True)
        table["endpoints"] = [
            {"name": "live", "protocol": "v2-rest", "url": rest},
            {"protocol": "v2-grpc", "url": grpc, "auth": {"bearer_env": "NOT_SET_ANYWHERE"}},
            {"name": "staging", "protocol": "v2-rest", "url": fake.urls["v2-rest"]},
        ]
        table["metrics"]["urls"] += (f"{rest}/metrics",)
        table["known"] = [{"check": "v2.metadata.transports", "reason": "They differ."}]
        checks = ("accuracy.*", "metrics.*", "*.transports", "lifecycle.ready")
        options = ["--harness-endpoint=staging", *(f"--harness-check={c}" for c in checks)]
        settings = Settings(disruptive=True, lifecycle=True)
        report = run_suite([Target.model_validate(table)], settings, options)
    assert calls == []
    assert report.verdict == "pass", report.reason
    verified = {result.check.partition(".")[0] for result in report.results if result.verified}
    assert verified == {"accuracy", "metrics", "lifecycle"}
    assert list(report.targets[0].endpoints) == ["staging"]


def test_metrics_on_another_endpoints_host_are_left_out():
    endpoints = [{"name": n, "protocol": "dataframe", "url": f"http://{n}.test"} for n in "ab"]
    metrics = {"urls": ["http://b.test:9090/metrics"], "counter": "requests"}
    target = Target.model_validate({"name": "m", "endpoints": endpoints, "metrics": metrics})
    assert narrowed(target, ["a"]).metrics is None
    assert narrowed(target, ["b"]).metrics == target.metrics
