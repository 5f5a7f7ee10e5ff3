"""`harness init` on models that are not one matrix, and on the files that people have."""

import base64
import json
import tomllib
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from harness import connect, load_data, load_target
from harness.init.discovery.v2_metadata import Config
from harness.protos import inference
from tests.support.fakes.model import BadInput
from tests.support.fakes.serving import Reply, http_server, json_reply
from tests.support.fakes.shapes import MODELS, Shaped, Strict, shaped_server
from tests.unit.init.test_init import init, refused

pytestmark = pytest.mark.slow

X, Y = {"x": ("FP32", [-1, 2])}, {"y": ("FP32", [-1, 1])}
FIRST = Shaped(X, Y, lambda x: [x[:, :1]], None)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written():
    return tomllib.loads(Path("target.toml").read_text())


def save(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return "--data", name


def pairs(expected=None, step=1 / 8):
    rows = [{"x": [n * step, 1.5]} for n in range(6)]
    return save(
        "rows.jsonl", [r | {"expected": expected(r["x"][0])} if expected else r for r in rows]
    )


def answers():
    """To every row of the written file."""
    target = load_target("target.toml")
    data = load_data(target.data_named())
    with connect(target) as client:
        return [client.predict(data.take([row])).outputs for row in range(len(data))]


@contextmanager
def served(shaped, *flags, config=None):
    """The words that name a strict REST server. With `config`, it has Triton's extension."""
    server = Strict(shaped, flags)

    def answer(call):
        if config and call.path == "/v2":
            extensions = ["binary_tensor_data", "model_configuration"]
            return json_reply({"name": "triton", "version": "2", "extensions": extensions})
        return json_reply(config) if config and call.path.endswith("/config") else server.rest(call)

    with http_server(answer) as url:
        yield url, "--model", "risk"


def undescribed(predict):
    """A V2 server whose metadata lists no tensors. `predict` maps a request to named arrays."""

    def answer(call):
        if call.method == "GET":
            return json_reply({"name": "m", "version": "1", "platform": "", "inputs": []})
        if not (arrays := predict(json.loads(call.body))):
            return Reply(400)
        outputs = [
            {"name": name, "datatype": "FP64", "shape": a.shape, "data": a.ravel().tolist()}
            for name, a in arrays.items()
        ]
        return json_reply({"model_name": "m", "outputs": outputs})

    return http_server(answer)


@pytest.mark.parametrize("model", ["no_batch_axis", "graph", "detector", "tagger", "fp16", "nan"])
def test_finds_whether_an_axis_counts_rows(tmp_path, model):
    with shaped_server(tmp_path, model) as fake:
        init(*fake.urls.values(), "--model", "risk", "--data", f"{model}.jsonl")
        assert len(answers()) == 12
    keys = written()
    assert keys.get("batch_axis") == MODELS[model].keys.get("batch_axis")
    assert not keys.keys() & {"max_batch", "outputs", "parameters"}
    assert [endpoint.get("encodings") for endpoint in keys["endpoints"]] == [["binary"], None]


def test_makes_up_rows_for_a_model_without_a_batch_axis():
    with served(MODELS["no_batch_axis"]) as server:
        assert "Set batch_axis = false" in init(*server)
        assert answers()[0]["y"].shape == (1, 2)


def test_a_server_that_drops_rows_of_a_batch_is_not_excused():
    with served(Shaped(X, Y, lambda x: [x[:1, :1]], None)) as server:
        assert "answers one row, but not 24 together" in refused(*server, *pairs())
    assert not written().keys() & {"max_batch", "batch_axis"}


def test_a_refused_row_is_named():
    def complete_only(x):
        if np.isnan(x).any():
            raise BadInput("no NaN")
        return [x[:, :1]]

    with served(Shaped(X, Y, complete_only, None)) as server:
        said = refused(*server, *save("rows.jsonl", [{"x": [1.5, 2]}, {"x": [None, 2]}]))
    assert "answers row 1, but not row 2" in said and "[missing]" in said


def test_an_input_that_the_rows_lack_is_optional_if_the_server_does_without():
    with served(MODELS["optional"]) as server:
        assert "'bias' is optional" in init(*server, *pairs())
        assert answers()[0]["y"] == 100
    with served(Shaped(X | {"bias": X["x"]}, Y, None, None)) as server:
        assert "an input is absent" in refused(*server, *pairs(), "--force")


def test_the_configuration_marks_optional_inputs_and_its_limit_is_tested():
    config = {"max_batch_size": 16, "input": [{"name": "bias", "optional": True}]}
    rows = save("rows.jsonl", map(MODELS["optional"].row, range(2)))
    with served(MODELS["optional"], config=config) as server:
        init(*server, *rows)
        assert [each["y"].item() for each in answers()] == [100, 1.75]
    assert written()["max_batch"] == 16


def test_the_configuration_is_read_from_protobuf():
    bias, x = b"\x0a\x04bias\x40\x01", b"\x0a\x01x"
    config = b"\x20\x10" + b"".join(b"\x2a" + bytes([len(each)]) + each for each in (x, bias))
    reply = inference.ServerLiveRequest.FromString(b"\x0a" + bytes([len(config)]) + config)
    assert Config.from_proto(reply) == Config(16, frozenset({"bias"}))


@pytest.mark.parametrize("config", [None, {"max_batch_size": 6}])
def test_large_rows_get_the_limit_that_the_server_showed(config):
    def at_most_three(image):
        if len(image) > 3:
            raise BadInput("too many rows")
        return [image[:, :1]]

    np.savez("rows.npz", image=np.arange(4 * 64, dtype="f4").reshape(4, 64))
    model = Shaped({"image": ("FP32", [-1, 64])}, Y, at_most_three, None)
    with served(model, config=config) as server:
        init(*server, "--data", "rows.npz")
    assert written()["max_batch"] == 3


def test_a_limit_on_bytes_is_met_by_the_largest_row():
    server = Strict(MODELS["tagger"], ())
    rows = save("rows.jsonl", [{"ids": [1]}, {"ids": [2] * 500}])
    with http_server(
        lambda call: Reply(413) if len(call.body) > 9000 else server.rest(call)
    ) as url:
        init(url, "--model", "risk", *rows)
    assert written()["max_batch"] == 2


def test_parameters_that_cannot_be_guessed_are_asked_for():
    class Sequences(Strict):
        def _predict(self, request):
            if request.parameters.get("sequence_id") != 1:
                raise BadInput("must specify a non-zero or non-empty correlation ID")
            return super()._predict(request)

    with http_server(Sequences(FIRST, ()).rest) as url:
        words = [url, "--model", "risk", *pairs(), "--force"]
        assert "--parameter sequence_id=1" in refused(*words)
        init(*words, "--parameter", "sequence_id=1", "--parameter", "Unit=m")
    assert written()["parameters"] == {"sequence_id": 1, "Unit": "m"}


@pytest.mark.parametrize("zones", [("north", "south"), (1, 2)])
def test_finds_that_a_pipeline_wants_a_frame(zones):
    def pipeline(request):
        columns = {tensor["name"]: tensor["data"] for tensor in request["inputs"]}
        is_frame = request.get("parameters") == {"content_type": "pd"} and "area" in columns
        return is_frame and {"predict": np.array(columns["area"])}

    Path("rows.csv").write_text("zone,area\n{},410\n{},1250\n".format(*zones))
    with undescribed(pipeline) as url:
        assert 'Set parameters = {content_type = "pd"}' in init(url, "--model=m", "--data=rows.csv")
    zone = written()["data"][0]["inputs"][0]
    assert zone.get("parameters") == ({"content_type": "str"} if "north" in zones else None)


def test_finds_an_output_that_comes_only_on_request():
    def classifier(request):
        p = np.array(request["inputs"][0]["data"][::2])
        if request.get("outputs") == [{"name": "predict_proba"}]:
            return {"predict_proba": np.c_[1 - p, p]}
        return {"predict": (p[:, None] > 0.5).astype(float)}

    with undescribed(classifier) as url:
        assert "not with the expected" not in init(url, "--model", "m", *pairs(lambda x: x))
    assert written()["outputs"] == ["predict_proba[1]"]


def test_an_output_is_named_as_replies_spell_it():
    model = Shaped(X, Y | {"z": X["x"]}, lambda x: [x[:, :1], x + 7], None)
    with served(model, "misspelled_outputs") as server:
        assert "not with the expected" not in init(*server, *pairs(lambda x: x))
    assert written()["outputs"] == ["y"]


@pytest.mark.parametrize(
    ("flags", "expected", "cause"),
    [
        ((), lambda x: 1 - x, "for the other class"),
        ((), lambda x: 0.625 - x, "in another order"),
        ((), lambda x: int(x > 0.3), "--label"),
        ((), lambda x: x if x != 0.25 else 0.9, "such as row 3"),
        ((), lambda x: x * 3, "another version of the model"),
        (("reversed",), lambda x: x, "mixes up the rows of a batch"),
    ],
)
def test_wrong_answers_come_last_with_their_likely_cause(flags, expected, cause):
    with served(FIRST, *flags) as server:
        *_, last, step = init(*server, *pairs(expected)).splitlines()
    assert step.startswith("Next: ")
    assert "not with the expected answers" in last and cause in last


@pytest.mark.parametrize(("step", "is_advised"), [(1 / 7, True), (1 / 8, False)])
def test_a_tolerance_is_advised_only_if_rounding_touches_most_rows(step, is_advised):
    with served(FIRST) as server:
        printed = init(*server, *pairs(lambda x: round(x, 2), step))
    assert "not with the expected answers" in printed
    assert ("set atol = 0.01" in printed) == is_advised


def checksums(datatype, shape):
    def function(text):
        return [[[zlib.crc32(bytes(list(row)) if datatype == "UINT8" else row[0])] for row in text]]

    return Shaped({"text": (datatype, shape)}, {"y": ("INT64", [-1, 1])}, function, None)


def folder():
    Path("pictures").mkdir()
    contents = [b"\x89PNG one", b"\x89PNG three"]
    for number, content in enumerate(contents):
        Path("pictures", f"{number}.png").write_bytes(content)
    return contents


@pytest.mark.parametrize("declared", [("BYTES", [-1, 1]), ("UINT8", [-1, -1])])
def test_a_folder_is_sent_as_bytes(declared):
    contents = folder()
    with served(checksums(*declared)) as server:
        init(*server, "--data", "pictures")
        assert [each["y"].item() for each in answers()] == list(map(zlib.crc32, contents))


def test_a_folder_of_text_reaches_a_server_that_takes_only_json():
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("good")
    with undescribed(lambda r: {"y": np.array([len(t) for t in r["inputs"][0]["data"]])}) as url:
        init(url, "--model", "m", "--data", "notes")
        assert answers()[0]["y"] == 4


def test_a_model_that_wants_pixels_is_not_sent_files():
    folder()
    with served(checksums("UINT8", [-1, 8, 8, 3])) as server:
        assert "does not decode or resize pictures" in refused(*server, "--data", "pictures")


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("rows.txt", "good, on the whole\nbad\n", ["good, on the whole", "bad"]),
        ("rows.txt", "Text\nbad\n", ["bad"]),
        ("rows.csv", "text,id\n1.50,a\n" + "2,b\n" * 8 + "#3,c\n", ["1.50", *"2" * 8, "#3"]),
        ("rows.csv", "code\n1.50\n", ["1.50"]),
        ("rows.json", '[{"text": 7}, {"text": 8}]', ["7", "8"]),
    ],
)
def test_text_reaches_a_bytes_input_as_it_was_saved(name, content, texts):
    Path(name).write_text(content)
    with served(checksums("BYTES", [-1, 1])) as server:
        init(*server, "--data", name)
        assert [each["y"].item() for each in answers()] == [zlib.crc32(t.encode()) for t in texts]


def body(shape, values):
    return {"inputs": [{"name": "x", "datatype": "FP32", "shape": shape, "data": values}]}


def test_request_bodies_are_split_only_if_the_model_has_a_batch_axis():
    with served(FIRST) as server:
        init(*server, *save("a.json", [body([2, 2], [1, 2, 3, 4])]))
        assert [each["y"].item() for each in answers()] == [1, 3]
    with served(
        Shaped({"x": ("FP32", [2])}, {"y": ("FP32", [])}, lambda x: [x[0]], None)
    ) as server:
        init(*server, *save("b.jsonl", [body([2], [1, 2]), body([2], [3, 4])]), "--force")
        assert [each["y"].item() for each in answers()] == [1, 3]


def test_perf_analyzer_input_gets_its_datatypes_from_the_metadata():
    x = {"b64": base64.b64encode(np.array([3, 4], "<f4").tobytes()).decode()}
    with served(FIRST) as server:
        rows = save("input.json", [{"data": [{"x": x}], "validation_data": [{"y": [3]}]}])
        assert "not with the expected" not in init(*server, *rows)
        assert answers()[0]["y"] == 3


@pytest.mark.parametrize("payload", ["binData", "strData", "jsonData"])
def test_finds_the_payload_that_a_seldon_model_takes(payload):
    def answer(call):
        if call.path != "/api/v1.0/predictions":
            return Reply(404)
        is_read = payload in json.loads(call.body)
        return json_reply({"data": {"ndarray": [[len(call.body)]]}}) if is_read else Reply(400)

    Path("rows.txt").write_text("good\nbad\n")
    with http_server(answer) as url:
        assert "--header-line 1" in refused(url, "--data", "rows.txt")
        init(url, "--data", "rows.txt", "--lines", "text")
        assert len(answers()) == 2
    assert written()["endpoints"][0]["encodings"] == [payload]
