"""Replies checked by template and in batches, against the plain decoder and comparison."""

import base64
import random
import re
from dataclasses import replace

import numpy as np
import orjson
import pytest

from harness.clients import Request, connect
from harness.errors import CallError, HarnessError
from harness.load.checking.batch import Batch
from harness.load.checking.checker import Checker
from harness.load.pool.workload import Workload
from harness.protocols import TRAITS
from harness.protos import inference, seldon
from harness.rows import from_values
from harness.target import Target
from tests.support.fakes import fake_server
from tests.support.load import Front

SCORES = np.array([[0.25, 0.625, 0.125], [0.5, 0.375, 0.0625]], np.float32)
LABELS = np.array([1, 0])
ROWS = len(SCORES)


def entry(name, datatype, array, **more):
    return {"name": name, "datatype": datatype, "shape": list(array.shape), **more}


def v2_json(scores, id):
    outputs = [
        entry("scores", "FP32", scores, data=scores.ravel().tolist()),
        entry("label", "INT8", LABELS, data=LABELS.tolist()),
        entry("word", "BYTES", LABELS, data=["cat", "7"]),
    ]
    tags = {"ms": float(scores[0, 0]), "pod": f"p{id}"}
    return orjson.dumps({"model_name": "m", "id": id, "parameters": tags, "outputs": outputs}), {}


def v2_binary(scores, id):
    outputs = [
        entry("scores", "FP32", scores, parameters={"binary_data_size": scores.nbytes}),
        entry("label", "INT8", LABELS, data=LABELS.tolist()),
    ]
    head = orjson.dumps({"model_name": "m", "id": id, "outputs": outputs})
    return head + scores.tobytes(), {b"inference-header-content-length": b"%d" % len(head)}


def v2_raw(scores, id):
    outputs = [entry("scores", "FP32", scores), entry("label", "INT64", LABELS)]
    raws = [scores.tobytes(), LABELS.tobytes()]
    reply = inference.ModelInferResponse(id=id, outputs=outputs, raw_output_contents=raws)
    return reply.SerializeToString(), {}


def v2_typed(scores, id):
    outputs = [
        entry("scores", "FP32", scores, contents={"fp32_contents": scores.ravel().tolist()}),
        entry("label", "INT64", LABELS, contents={"int64_contents": LABELS.tolist()}),
    ]
    return inference.ModelInferResponse(id=id, outputs=outputs).SerializeToString(), {}


def seldon_json(scores, id):
    data = {"names": ["a", "b", "c"], "ndarray": scores.tolist()}
    return orjson.dumps({"status": {"status": 0}, "meta": {"puid": id}, "data": data}), {}


def seldon_base64(scores, id):
    tensor = {
        "dtype": "DT_FLOAT",
        "tensorShape": {"dim": [{"size": size} for size in scores.shape]},
        "tensorContent": base64.b64encode(scores.tobytes()).decode(),
    }
    return orjson.dumps({"meta": {"puid": id}, "data": {"tftensor": tensor}}), {}


def seldon_tensor(scores, id):
    data = {"tensor": {"shape": scores.shape, "values": scores.ravel().tolist()}}
    return seldon.SeldonMessage(meta={"puid": id}, data=data).SerializeToString(), {}


def seldon_values(scores, id):
    reply = seldon.SeldonMessage(meta={"puid": id})
    reply.data.ndarray.extend(scores.tolist())
    return reply.SerializeToString(), {}


def records(scores, id):
    rows = [{"p": float(row[0]), "label": int(n)} for row, n in zip(scores, LABELS, strict=True)]
    return orjson.dumps(rows, option=orjson.OPT_INDENT_2), {b"x-request-id": id.encode()}


def records_with_id(scores, id):
    rows = [{"id": f"{id}-{n}", "p": float(row[0]), "word": "cat"} for n, row in enumerate(scores)]
    return orjson.dumps(rows), {}


def predictions(scores, id):
    return orjson.dumps({"predictions": scores.tolist()}), {}


FORMS = [
    ("v2-rest", v2_json, {}),
    ("v2-rest", v2_json, {"outputs": {"second": "scores[1]"}}),
    ("v2-rest", v2_binary, {}),
    ("v2-grpc", v2_raw, {}),
    ("v2-grpc", v2_typed, {}),
    ("seldon-rest", seldon_json, {}),
    ("seldon-rest", seldon_json, {"outputs": {"mine": "b"}}),
    ("seldon-grpc", seldon_tensor, {}),
    ("seldon-grpc", seldon_values, {}),
    ("dataframe", records, {}),
    ("json", records_with_id, {"outputs": ["p", "word"]}),
    ("mlflow", predictions, {}),
    ("v1-rest", predictions, {}),
]
PIECES = [
    *(b"0", b"1", b"7", b"-0", b"01", b"1.", b".5", b"1.0", b"2e0", b"300", b"-129", b"1e39"),
    *(b"1e999", b"1e-999", b"9007199254740993", b"0.25,0.25", b"null", b"true", b"NaN", b'"1"'),
    *(b"", b" ", b",", b"[", b"]", b'"', b"\\", b"\0", b"\x80", b"\xff", b"\0\0\xc0\x7f"),
]


def checker_for(protocol, form, keys=None, count=1):
    url = f"{TRAITS[protocol].transport}://127.0.0.1:1"
    table = {"name": "t", "model": "m", "endpoints": [{"protocol": protocol, "url": url}]}
    client = connect(Target.model_validate(table | (keys or {})))
    client.keep_codec()  # as a worker does
    workload = Workload([Request("/")] * count, [ROWS] * count, None, None, np.arange(ROWS * count))
    answers, _ = Checker(client, workload).read(0, form(SCORES, "id"))
    expected = {name: np.concatenate([array] * count) for name, array in answers.items()}
    return client, replace(workload, expected=expected)


def real(form, rng):
    noise = np.array([rng.uniform(1e-7, 3e-6) for _ in range(SCORES.size)]).reshape(SCORES.shape)
    return form((SCORES * (1 + noise)).astype(np.float32), f"{rng.getrandbits(64):016x}")


def mutated(reply, rng):
    body, headers = reply
    if headers and rng.random() < 0.05:
        return body, rng.choice([{}, dict.fromkeys(headers, b"9"), headers | {b"x-tags": b"["}])
    for _ in range(rng.choice([1, 1, 2])):
        piece, at = rng.choice(PIECES), rng.randrange(len(body))
        end = at + rng.choice([0, 1, len(piece), len(piece)])
        if (kind := rng.random()) < 0.4 and (numbers := list(re.finditer(rb"[\d.]+", body))):
            at, end = rng.choice(numbers).span()
        elif kind > 0.7:
            piece, end = bytes([body[at] ^ 1 << rng.randrange(8)]), at + 1
        body = body[:at] + piece + body[end:]
    return body, headers


def is_right(checker, reply):
    try:
        return checker.mistake(0, reply) is None
    except (CallError, HarnessError):
        return False


def found_right(batch, replies):
    found = set()
    for number, reply in enumerate(replies):
        if batch.hold(0, reply, number):
            found.add(number)
    return found - {number for number, _ in batch.doubtful()}


def taught(checker, form, rng):
    batch = Batch(checker)
    assert len(found_right(batch, [real(form, rng) for _ in range(40)])) == 40
    return batch


@pytest.mark.parametrize(("protocol", "form", "keys"), FORMS)
def test_a_template_reads_what_the_plain_decoder_does_from_every_mutated_reply(
    protocol, form, keys
):
    rng, checker = random.Random(0), Checker(*checker_for(protocol, form, keys))
    template = checker.template_of(0, first := real(form, rng))
    replies = [mutated(real(form, rng), rng) for _ in range(1500)]
    matched = [(body, match) for body, _ in replies if (match := template.match(body))]
    outputs, is_read = template.read([match.groups() for _, match in matched])
    assert 30 < is_read.sum() < len(replies)
    for number in np.flatnonzero(is_read):
        plain, _ = checker.read(0, (matched[number][0], first[1]))
        assert list(plain) == list(outputs)
        for name, array in plain.items():
            ours = outputs[name][number * ROWS :][:ROWS]
            assert (ours.dtype, ours.tolist()) == (array.dtype, array.tolist())


@pytest.mark.parametrize(("protocol", "form", "keys"), [*FORMS, ("seldon-rest", seldon_base64, {})])
def test_a_batch_and_the_plain_check_agree_on_every_mutated_reply(
    protocol, form, keys, monkeypatch
):
    monkeypatch.setattr("harness.load.checking.batch._PAUSE", 0)
    rng, setting = random.Random(1), checker_for(protocol, form, keys)
    batch, plain = taught(Checker(*setting), form, rng), Checker(*setting)
    replies = [mutated(real(form, rng), rng) for _ in range(300)]
    right = {number for number, reply in enumerate(replies) if is_right(plain, reply)}
    found = found_right(batch, replies)
    assert found and found <= right and len(right) < len(replies)
    assert len(found) > 0.8 * len(right)


@pytest.mark.parametrize(("protocol", "form", "keys"), FORMS)
def test_replies_with_an_id_and_varying_digits_need_no_decoder(protocol, form, keys, monkeypatch):
    rng, (client, workload) = random.Random(2), checker_for(protocol, form, keys)
    batch = taught(Checker(client, workload), form, rng)
    monkeypatch.setattr(type(client.codec), "decode", None)
    assert len(found_right(batch, [real(form, rng) for _ in range(50)])) == 50


@pytest.mark.parametrize("learns", [False, True])
def test_each_reply_is_compared_with_the_answer_to_its_own_request(learns):
    client, workload = checker_for("v2-grpc", v2_raw, count=3)
    scores = [SCORES, SCORES + 1, SCORES + 2]
    expected = None if learns else workload.expected | {"scores": np.concatenate(scores)}
    checker = Checker(client, replace(workload, expected=expected, learns=learns))
    batch = Batch(checker)
    for request in range(3):
        assert batch.hold(request, reply := v2_raw(scores[request], "id"), "first") is not learns
        assert checker.mistake(request, reply) is None
    for request, answered in [(2, 2), (0, 0), (1, 2), (1, 1), (0, 0), (2, 1), (2, 2)]:
        assert batch.hold(request, v2_raw(scores[answered], "id"), (request, answered))
    assert sorted(ticket for ticket, _ in batch.doubtful()) == [(1, 2), (2, 1)]


def test_a_batch_applies_the_rules_for_vectors():
    client, workload = checker_for("mlflow", predictions, {"tolerance": {"top_k": 1}})
    batch = taught(Checker(client, workload), predictions, random.Random(3))
    assert found_right(batch, [predictions(s, "") for s in (SCORES * 3, SCORES[::-1])]) == {0}


def test_ragged_answers_are_judged_one_reply_at_a_time():
    client, workload = checker_for("mlflow", predictions)
    ragged = {"predictions": from_values([np.ones(2), np.ones(3)])}
    batch = Batch(Checker(client, replace(workload, expected=ragged)))
    assert not batch.hold(0, predictions(SCORES, ""), 0)


def test_batches_stop_for_a_while_when_most_replies_are_wrong():
    batch = Batch(Checker(*checker_for("v2-grpc", v2_raw)))
    assert found_right(batch, [v2_raw(SCORES + 1, "id")] * 8) == set()
    held = [batch.hold(0, v2_raw(SCORES, "id"), 0) for _ in range(1030)]
    assert (held[0], held[-1]) == (False, True)


def test_a_wrong_answer_in_a_batch_keeps_its_own_row_and_second(load, tmp_path):
    front, calls = Front(), []

    def answer_one_as_the_one_before(call):
        calls.append(call)
        reply = front.answer(calls[-2] if len(calls) == 30 else call)
        reply.body = orjson.dumps(orjson.loads(reply.body) | {"id": f"id{len(calls)}"})
        return reply

    with fake_server(tmp_path, protocols=["v2-rest"], numeric=True, wrap=front) as fake:
        report = load(
            fake.target, front.then(answer_one_as_the_one_before), rate=40, duration_s=1.2
        )
    assert (report.wrong, report.errors) == (1, 0)
    assert [second.wrong for second in report.seconds] == [1, 0]


@pytest.mark.parametrize(("protocol", "form"), [("v2-rest", v2_json), ("mlflow", predictions)])
def test_whole_numbers_match_a_template_only_where_the_reply_declares_them_floats(protocol, form):
    template = Checker(*checker_for(protocol, form)).template_of(0, form(SCORES, "id"))
    body, _ = form(np.ones(SCORES.shape, int), "id")
    assert bool(template.match(body)) == TRAITS[protocol].declares_datatypes
