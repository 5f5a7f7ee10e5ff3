"""Fake model servers, in this process. They exist to have faults planted in them."""

import csv
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from harness.target import load_target
from tests.support.fakes import json_servers
from tests.support.fakes.dataframe import DataFrame
from tests.support.fakes.lifecycle import Life, commands
from tests.support.fakes.model import TAGS, Model, sample_rows
from tests.support.fakes.seldon import Seldon
from tests.support.fakes.serving import Reply, grpc_server, http_server
from tests.support.fakes.v2 import V2

_FAMILIES = {"v2": V2, "seldon": Seldon, "dataframe": DataFrame}
_FAMILIES |= {"mlflow": json_servers.Mlflow, "v1": json_servers.V1, "json": json_servers.App}
PROTOCOLS = ("v2-rest", "v2-grpc", "seldon-rest", "seldon-grpc", "dataframe")
"""What a fake speaks unless it is told otherwise. Each one more would slow down most tests."""
JSON_PROTOCOLS = ("mlflow", "v1-rest", "json")


@dataclass
class Fake:
    file: Path
    model: Model
    urls: dict

    @property
    def target(self):
        return load_target(self.file)


@contextmanager
def fake_server(
    folder,
    *flags,
    protocols=PROTOCOLS,
    name="fake",
    numeric=False,
    rows=40,
    wrap=None,
    life=None,
    **keys,
):
    """Serves the fake model with these faults or quirks, and writes its target file in `folder`.

    `keys` replace the file's top-level keys, and None removes one. `wrap(answer)` may put
    something in front of each endpoint's handler. `life` gives the server start and stop
    commands, and holds keys to change in its [lifecycle].
    """
    model = Model(flags, numeric=numeric)
    families = {f: kind(model) for f, kind in _FAMILIES.items() if any(f in p for p in protocols)}
    wrap = wrap or (lambda answer: answer)
    with ExitStack() as stack:
        urls = {}
        for protocol in protocols:
            family, _, transport = protocol.partition("-")
            listen = grpc_server if transport == "grpc" else http_server
            answer = getattr(families[family], transport or "rest")
            if life is not None:
                answer = Life(answer, model, protocol, Path(folder), name)
            urls[protocol] = stack.enter_context(listen(wrap(answer)))
        metrics_url = stack.enter_context(http_server(lambda _: Reply(200, model.metrics_page())))
        table = _target_table(name, urls, metrics_url)
        if life is not None:
            table["lifecycle"] = {k: v for k, v in (commands(name) | life).items() if v is not None}
        for family in families.values():
            for key, value in family.declares(urls).items():
                table[key] = table.get(key, []) + value if key == "probes" else value
        _write_rows(Path(folder, f"{name}.csv"), sample_rows(rows, numeric=numeric))
        file = Path(folder, f"{name}.toml")
        table = {key: value for key, value in (table | keys).items() if value is not None}
        file.write_text(tomli_w.dumps(table), encoding="utf-8")
        yield Fake(file, model, urls)


def _target_table(name, urls, metrics_url):
    return {
        "name": name,
        "model": "risk",
        "endpoints": [{"protocol": protocol, "url": url} for protocol, url in urls.items()],
        "data": [{"name": "rows", "file": f"{name}.csv", "expected": "expected", "label": "label"}],
        "accuracy": {"min_accuracy": 0.9, "min_auc": 0.9},
        "tags": {"expected": TAGS},
        "metrics": {
            "urls": [metrics_url],
            "counter": "risk_requests",
            "gauge": "risk_batch",
            "timer": "risk_seconds",
            "exclusive": True,
            "wait": 0.2,
            "settle": 0.01,
        },
    }


def _write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
