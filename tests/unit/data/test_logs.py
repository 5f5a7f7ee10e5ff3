"""Production logs as data files."""

import base64
import csv
import gzip
import json
import random
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness.data import DataFile, load_data
from harness.data.formats import format_of
from harness.data.formats.log.steadiness import RepeatedRequests
from harness.data.formats.parquet import database
from harness.errors import DataError
from harness.rows import cells
from harness.target.data import Data

START = 1_772_442_000
COUNT = 12
Record = dict[str, Any]


def when(n: int) -> str:
    return f"2026-03-02T09:{n // 60:02}:{n % 60:02}Z"


def row(n: int) -> Record:
    return {"age": 20 + n, "city": "Oslo" if n % 2 else "Lima"}


def plain(n: int, **changes: Any) -> Record:
    call = {"request": [row(n)], "response": [{"score": n / 8}], "status": 200}
    return {"timestamp": when(n)} | call | changes


def write(path: Path, records: Iterable[Record], end: str = "") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records) + end)
    return path


def opened(folder: Path, records: Iterable[Record], **keys: Any) -> DataFile:
    return DataFile(Data(file=write(folder / "log.jsonl", records), **keys))


def answers(file: DataFile) -> dict[str, list[Any]]:
    return {name: cells(c) for name, c in (load_data(file.spec).expected or {}).items()}


def encoded(value: Any) -> str:
    return base64.b64encode(json.dumps(value).encode()).decode()


def sagemaker(folder: Path) -> Path:
    for n in range(COUNT):
        capture = {
            "endpointInput": {"data": json.dumps({"instances": [row(n)]}), "encoding": "JSON"},
            "endpointOutput": {"data": encoded({"predictions": [n / 8]}), "encoding": "BASE64"},
        }
        record = {"captureData": capture, "eventMetadata": {"inferenceTime": when(n)}}
        write(folder / "variant/2026/03/02/09" / f"{n}.jsonl", [record])
    return folder


def databricks(folder: Path) -> Path:
    with (path := folder / "table.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["timestamp_ms", "status_code", "request", "response", "sampling_fraction"])
        for n in range(COUNT):
            split = {"columns": list(row(n)), "data": [list(row(n).values())]}
            body = {"dataframe_split": split} if n % 3 else {"dataframe_records": [row(n)]}
            reply = json.dumps({"predictions": [n / 8]})
            table.writerow([(START + n) * 1000, 200, json.dumps(body), reply, 0.5])
        file.write('1,200,"{""dataframe_sp')
    return path


def vertex(folder: Path) -> Path:
    records = (
        {
            "logging_time": when(n),
            "request_payload": [json.dumps(row(n)), json.dumps(row(n + 1))],
            "response_payload": [str(n / 8), str((n + 1) / 8)],
        }
        for n in range(0, COUNT, 2)
    )
    source, path = write(folder / "source.jsonl", records), folder / "table.parquet"
    with database() as connection:
        connection.execute(f"COPY (FROM read_json('{source}')) TO '{path}'")
    return path


def har(folder: Path) -> Path:
    def entry(n: int, route: str, method: str = "POST") -> Record:
        request = {"method": method, "url": f"https://host{route}?key=hunter2"}
        sent = {"postData": {"text": json.dumps(row(n))}, "headers": [{"value": "hunter2"}]}
        reply = {"status": 200, "content": {"text": encoded(n / 8), "encoding": "base64"}}
        return {"startedDateTime": when(n), "time": 4, "request": request | sent, "response": reply}

    entries = [entry(n, "/predict") for n in reversed(range(COUNT))]
    entries += [entry(1, "/track")] * 20 + [entry(1, "/predict", "OPTIONS")]
    (path := folder / "a.har").write_text(json.dumps({"log": {"version": 1, "entries": entries}}))
    return path


def kserve(folder: Path) -> Path:
    for n in range(COUNT):
        tensors = [
            {"name": name, "datatype": kind, "shape": [1], "data": [row(n)[name]]}
            for name, kind in (("age", "INT32"), ("city", "BYTES"))
        ]
        output = {"name": "score", "datatype": "FP32", "shape": [1], "data": [n / 8]}
        bodies = {"request": {"inputs": tensors}, "response": {"id": str(n), "outputs": [output]}}
        for side, body in bodies.items():
            kind = f"org.kubeflow.serving.inference.{side}"
            event = {"Id": str(n), "ReqType": kind, "Bytes": encoded(body)}
            write(folder / f"{n:02}-{side}.json", [event])
    return folder


def seldon(folder: Path) -> Path:
    def event(n: int, side: str, data: Record) -> Record:
        headers = {"Ce-Type": f"io.seldon.serving.inference.{side}", "Ce-Id": f"{side}{n}"}
        headers |= {"Ce-Requestid": str(n), "Ce-Modelid": "clf", "Ce-Time": when(n)}
        return {"headers": headers, "body": {"data": data, "meta": {"puid": str(n)}}}

    events = [event(n, "response", {"ndarray": [n / 8]}) for n in range(COUNT)]
    for n in range(COUNT + 1):
        events.append(event(n, "request", {"names": [*row(n)], "ndarray": [[*row(n).values()]]}))
    path = folder / "events.jsonl.gz"
    path.write_bytes(gzip.compress(write(folder / "events", events).read_bytes()))
    return path


def http_messages(folder: Path) -> Path:
    def record(n: int) -> Record:
        body = {"api_key": "hunter2", "request_id": f"r{n}", "input": {"rows": [row(n)]}}
        request = {"method": "POST", "headers": {"Authorization": "hunter2"}, "body": body}
        reply = {"status": 200, "body": {"request_id": f"r{n}", "out": {"scores": [n / 8]}}}
        return {"ts": START + n, "request": request, "response": reply}

    return write(folder / "app.log", [{"message": "started"}, *map(record, range(COUNT))])


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (sagemaker, "SageMaker"),
        (databricks, "cut-off last lines (1)"),
        (vertex, "6 calls with 12 rows"),
        (har, "calls to other routes (21)"),
        (kserve, "paired events"),
        (seldon, "unpaired events (1)"),
        (http_messages, "credentials: api_key"),
    ],
)
def test_every_format_gives_the_same_rows(
    tmp_path: Path, make: Callable[[Path], Path], said: str
) -> None:
    file = DataFile(Data(file=make(tmp_path)))
    data = load_data(file.spec)
    assert [data.rows.record(n) for n in range(len(data))] == list(map(row, range(COUNT)))
    assert list(answers(file).values()) == [[n / 8 for n in range(COUNT)]]
    assert file.log
    assert make is kserve or file.log.calls.times[0] == START  # type: ignore[index]
    assert said in " ".join(data.notes)
    assert "hunter2" not in f"{data.notes} {file.log.shape}"


def test_sagemakers_csv_is_rows_of_numbers(tmp_path: Path) -> None:
    sides = {"endpointInput": "1,2.5\n3,4.5", "endpointOutput": "0.25,0.75"}
    capture = {side: {"data": text, "encoding": "CSV"} for side, text in sides.items()}
    file = opened(tmp_path, [{"captureData": capture}], columns=("a", "b"))
    assert load_data(file.spec).rows.record(1) == {"a": 3, "b": 4.5}
    assert answers(file) == {"output": [0.25, 0.75]}


@pytest.mark.parametrize(
    ("body", "reply", "encoding", "path", "count"),
    [
        (row, {"score": 1}, "record", "", 1),
        (lambda n: {"features": [n, 2]}, {"proba": [0.1, 0.9]}, "value", "features", 1),
        (lambda n: {"k": 3, "texts": [f"a{n}", "b"]}, {"labels": [0, 1]}, "column", "texts", 2),
        (lambda n: {"a": [n, 1], "b": [n, 2]}, [0, 1], "list", "", 2),
        (lambda n: {"a": [n, 1], "b": [n, 2]}, {"score": 1}, "record", "", 1),
        (lambda n: {"a": {"0": n, "1": 1}, "b": {"0": n, "1": 1}}, [0, 1], "dict", "", 2),
        (lambda n: {"user": n, "items": [row(n), row(1)]}, {"ranks": [0, 1]}, "record", "", 1),
        (lambda n: {"instances": [[n]], "params": {"k": n}}, [1], "record", "", 1),
    ],
)
def test_the_bodies_show_their_shape(
    tmp_path: Path, body: Callable[[int], Any], reply: Any, encoding: str, path: str, count: int
) -> None:
    log = opened(tmp_path, (plain(n, request=body(n), response=reply) for n in range(5))).log
    assert log
    assert (log.shape.encoding, log.shape.request_path, log.count) == (encoding, path, 5 * count)


def test_calls_are_sorted_by_time_and_their_rows_can_be_picked(tmp_path: Path) -> None:
    def call(n: int) -> Record:
        batch = {"request": [row(10 * n + k) for k in range(n)], "response": [0.5] * n}
        return plain(n, **batch, latency_ms=250 * n, sampling_fraction=0.2)

    file = opened(tmp_path, map(call, (3, 1, 2)))
    assert file.log
    calls = file.log.calls
    assert np.array_equal(calls.times, START + np.arange(1, 4))  # type: ignore[arg-type]
    assert (calls.row_counts.tolist(), calls.first_rows.tolist()) == ([1, 2, 3], [0, 1, 3])
    assert calls.latencies_s.tolist() == [0.25, 0.5, 0.75]
    assert (calls.sampling_rate, calls.whole_seconds) == (0.2, True)
    rows = file.rows_of_calls(np.array([0, 2]))
    assert cells(rows.rows.columns["age"]) == [30, 50, 51, 52]
    assert rows.row_name(0) == "row 1 (line 2)"


def test_calls_that_cannot_be_used_are_counted(tmp_path: Path) -> None:
    odd = [{"status": 503}, {"request": '[{"age": 3'}, {"response": None}, {"request": [{"x": 1}]}]
    records = [*map(plain, range(COUNT)), *(plain(0, **changes) for changes in odd)]
    path = write(tmp_path / "log.jsonl", records)
    path.write_bytes(path.read_bytes() + '{"request": "é'.encode()[:-1])
    file = DataFile(Data(file=path))
    assert len(file) == COUNT
    for what in ("failed calls", "absent bodies", "without a reply", "another form", "last lines"):
        assert f"{what} (1)" in file.notes[0]


def test_a_broken_line_is_named(tmp_path: Path) -> None:
    write(tmp_path / "a.jsonl", [plain(0)])
    write(tmp_path / "b.jsonl", [plain(1)], '{"request": [\n' + json.dumps(plain(2)))
    with pytest.raises(DataError, match=r"b\.jsonl: line 2 is not JSON"):
        DataFile(Data(file=tmp_path))


def test_keys_override_the_usual_names(tmp_path: Path) -> None:
    records = [{"x": {"in": row(n)}, "y": n, "at": when(n), "truth": n % 2} for n in range(9)]
    keys = {"request": "x.in", "reply": "y", "time": "at", "label": "truth"}
    file = opened(tmp_path, records, **keys, since=when(2), until=when(5))
    assert answers(file) == {"output": [2, 3, 4]}
    assert cells(load_data(file.spec).labels) == [0, 1, 0]  # type: ignore[arg-type]
    with pytest.raises(DataError, match="no column 'z', which `reply` names"):
        opened(tmp_path, records, request="x.in", reply="z")


@pytest.mark.parametrize(
    ("record", "keys"),
    [
        ({"request": "a refund", "response": "yes", "time": when(0)}, {}),
        ({"input": [1, 2], "output": 3}, {}),
        ({"request": {"a": 1}, "response": 3}, {"expected": "response"}),
    ],
)
def test_rows_that_look_like_a_log_stay_rows(tmp_path: Path, record: Record, keys: Any) -> None:
    assert format_of(Data(file=write(tmp_path / "rows.jsonl", [record]), **keys)) == "records"


@pytest.mark.parametrize("different", [10, 60])
def test_volatile_fields_and_echoes_are_not_expected(tmp_path: Path, different: int) -> None:
    chance = random.Random(0)

    def call(n: int) -> Record:
        k, took = n % different, "spent" if different < 60 else "latency_ms"
        result = {"score": k / 8, took: chance.random(), "hits": [{"doc": k, "trace_id": f"t{n}"}]}
        reply = {"who": f"u{k}", "model_version": "3", "result": result}
        return plain(n, request={"user": f"u{k}", "age": k + 20}, response=reply)

    file = opened(tmp_path, map(call, range(60)))
    assert list(answers(file)) == ["result.score", "result.hits[].doc"]
    assert answers(file)["result.hits[].doc"][3] == [3]
    assert "who (it copies user)" in " ".join(file.notes)


@pytest.mark.parametrize(
    "reply",
    [
        lambda n: {"score": n % 10 + 0.5 * (n >= 40 and n % 10 == 0)},
        lambda n: {"score": (n % 10 + 1) * (1.5 if n < 40 else -9.5), "length": n % 10 + 50},
        lambda n: {"score": n % 10, "model_version": "1" if n < 40 else "2"},
    ],
)
def test_a_change_of_model_is_said_with_a_window_that_avoids_it(
    tmp_path: Path, reply: Callable[[int], Record]
) -> None:
    records = [plain(n, request=row(n % 10), response=reply(n)) for n in range(70)]
    file = opened(tmp_path, records)
    assert not answers(file)
    assert "spans a change of model" in file.notes[-1]
    assert f'since = "{when(40)}"' in file.notes[-1]
    assert len(answers(opened(tmp_path, records, since=when(40)))["score"]) == 30


def test_a_rows_place_in_its_batch_is_no_answer(tmp_path: Path) -> None:
    def call(n: int) -> Record:
        data = [{"index": place, "embedding": [n, place + 0.5]} for place in range(2)]
        return plain(n, request={"input": [f"a{n}", f"b{n}"]}, response={"data": data})

    assert list(answers(opened(tmp_path, map(call, range(9))))) == ["embedding"]


def test_a_noisy_model_keeps_its_answers(tmp_path: Path) -> None:
    chance = random.Random(0)
    scores = [1 + n % 5 + chance.random() / 1000 for n in range(40)]
    file = opened(tmp_path, (plain(n % 5, response=[score]) for n, score in enumerate(scores)))
    assert sorted(answers(file)["output"]) == sorted(scores)
    assert file.notes[-1].code == "noisy-log"


def test_a_log_given_by_its_path_brings_its_own_answers(tmp_path: Path) -> None:
    theirs = Data(file=Path("rows.csv"), expected="right", label="late")
    spec = theirs.for_file(write(tmp_path / "log.jsonl", map(plain, range(3))), "log")
    assert answers(DataFile(spec)) == {"score": [0, 0.125, 0.25]}


def test_a_credential_in_a_listed_row_is_left_out(tmp_path: Path) -> None:
    own = {"api_key": "hunter2", "token": "internationalization"}
    file = opened(tmp_path, [plain(n, request=[row(n) | own]) for n in range(COUNT)])
    assert load_data(file.spec).rows.names == ["age", "city", "token"]


@pytest.mark.parametrize("name", ["id_token", "secret_key", "passwd", "X-Subscription-Key", "jwt"])
def test_credentials_go_by_many_names(tmp_path: Path, name: str) -> None:
    file = opened(tmp_path, [plain(n, request=[row(n) | {name: "hunter2"}]) for n in range(COUNT)])
    assert load_data(file.spec).rows.names == ["age", "city"]


def test_a_folder_of_rotated_logs_is_never_sent_as_raw_files(tmp_path: Path) -> None:
    for n, name in enumerate(["calls.log", "calls.log.1", "calls.log.2026-03-02"]):
        write(tmp_path / name, [plain(n)])
    assert answers(DataFile(Data(file=tmp_path))) == {"score": [0, 0.125, 0.25]}
    (tmp_path / "schema.yaml").touch()
    with pytest.raises(DataError, match=r"schema\.yaml is no part of it"):
        DataFile(Data(file=tmp_path))


def test_nginxs_names_are_known(tmp_path: Path) -> None:
    usual = {"request": "POST / HTTP/1.1", "request_time": "0.012", "status": "200", "error": "-"}
    records = [
        usual | {"request_body": json.dumps(row(n)), "time_local": f"02/Mar/2026:09:00:0{n} +0000"}
        for n in range(3)
    ]
    log = opened(tmp_path, records).log
    assert log
    assert list(log.calls.times) == [START, START + 1, START + 2]


def test_databricks_names_the_version_in_its_metadata(tmp_path: Path) -> None:
    versions = [json.dumps({"model_version": str(n // 6)}) for n in range(COUNT)]
    file = opened(tmp_path, [plain(n, request_metadata=v) for n, v in enumerate(versions)])
    assert f'since = "{when(6)}"' in file.notes[-1]


def test_two_of_sagemakers_variants_are_two_models(tmp_path: Path) -> None:
    shutil.copytree(sagemaker(tmp_path) / "variant", tmp_path / "canary")
    assert "side by side" in DataFile(Data(file=tmp_path)).notes[-1]


@pytest.mark.parametrize(
    ("kind", "text"),
    [("text/csv", "1,007\n3,008"), ("application/jsonlines", '[1,"007"]\n[3,"008"]\n')],
)
def test_sagemakers_batches_keep_their_codes(tmp_path: Path, kind: str, text: str) -> None:
    capture = {"endpointInput": {"data": text, "observedContentType": kind}}
    file = opened(tmp_path, [{"captureData": capture}], columns=("a", "b"))
    assert load_data(file.spec).rows.record(1) == {"a": 3, "b": "008"}


def test_a_repeat_is_found_however_late_it_first_occurs() -> None:
    repeats = RepeatedRequests()
    repeats.add(0, [{"n": n} for n in range(70_000)])
    repeats.add(1, [{"n": 69_999}])
    assert {(0, 69_999), (1, 0)} <= set(repeats.sample(64))
