"""`harness init` finds the protocol of a JSON server, and the shape of one that has none."""

import base64
import json
import uuid
from pathlib import Path

import pytest

from harness.answers.outputs import answering
from harness.init.discovery.json_shapes import OpenApi, Shape, from_validation_error
from harness.init.envelope import MOST_SHAPES
from tests.support.fakes import JSON_PROTOCOLS, fake_server
from tests.support.fakes.model import COLUMNS, score
from tests.support.fakes.serving import Reply, http_server, json_reply
from tests.unit.init.test_init import answered, in_empty_folder, init, refused  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    with fake_server(tmp_path_factory.mktemp("json"), protocols=JSON_PROTOCOLS, rows=12) as served:
        yield served


@pytest.fixture
def rows(fake):
    return "--data", fake.file.with_suffix(".csv")


def right_target():
    """The target that was written, once it has given the expected answers."""
    target, data, answers = answered()
    (expected,), (received,) = data.expected.values(), answering(data.expected, answers).values()
    assert received.ravel() == pytest.approx(expected)
    return target


def app(predict, pages=(), heard=None):
    """Serves `predict(body)` at /score, and fails with 500 whatever it raises on."""

    def answer(call):
        if call.method == "GET":
            return json_reply(dict(pages)[call.path]) if call.path in pages else Reply(404)
        if heard is not None:
            heard.append(call.path)
        if call.path != "/score":
            return Reply(404)
        try:
            reply = predict(json.loads(call.body))
        except (TypeError, LookupError, AttributeError):
            return Reply(500, b"Internal Server Error")
        return reply if isinstance(reply, Reply) else json_reply(reply)

    return http_server(answer)


def missing(*keys):
    return json_reply({"detail": [{"type": "missing", "loc": ["body", *keys]}]}, 422)


def validated(body):
    if "order" not in body:
        return missing("order")
    if "lines" not in body["order"]:
        return missing("order", "lines")
    return [score(**row) for row in body["order"]["lines"]]


def lenient(body):
    record = body.get("inputs") if isinstance(body, dict) else None
    return {"p": score(**record) if isinstance(record, dict) and "age" in record else 0.5}


def nested(body):
    p = score(*body["features"])
    return {"id": uuid.uuid4().hex, "ok": True, "result": [{"class": int(p), "p": [1 - p, p]}]}


@pytest.mark.parametrize(
    ("protocol", "route"),
    [
        ("mlflow", ""),
        ("mlflow", "/invocations"),
        ("v1-rest", ""),
        ("v1-rest", "/v1/models/risk:predict"),
    ],
)
def test_a_preset_is_found_at_its_root_or_its_route(fake, rows, protocol, route):
    init(fake.urls[protocol] + route, *rows)
    endpoint = right_target().endpoint()
    assert (endpoint.protocol, endpoint.url) == (protocol, fake.urls[protocol])


def test_only_a_prediction_tells_v1_from_v2(tmp_path, rows):
    def also_v2(answer):
        pages = {
            "/v2": {"name": "kserve", "version": "1", "extensions": []},
            "/v2/models": {"models": ["risk"]},
            "/v2/models/risk": {"name": "risk", "platform": "", "inputs": [], "outputs": []},
        }

        def front(call):
            if call.path.endswith("/infer"):
                return json_reply({"error": "TypeError"}, 500)
            return json_reply(pages[call.path]) if call.path in pages else answer(call)

        return front

    with fake_server(tmp_path, protocols=["v1-rest"], wrap=also_v2) as kserve:
        init(kserve.urls["v1-rest"], *rows)
        assert right_target().endpoint().protocol == "v1-rest"


@pytest.mark.parametrize(
    ("predict", "keys"),
    [
        (lambda body: score(**body), ("record", "", None)),
        (validated, ("records", "order.lines", None)),
        (lenient, ("record", "inputs", None)),
        (nested, ("row", "features", None)),
        (
            lambda body: {"out": {"p": [score(**r) for r in body["data"]]}},
            ("records", "data", "out"),
        ),
    ],
)
def test_the_shape_is_found(rows, predict, keys):
    with app(predict) as url:
        init(f"{url}/score", *rows)
        endpoint = right_target().endpoint()
    assert (*endpoint.encodings, endpoint.request_path, endpoint.reply_path) == keys


def test_without_expected_answers_the_outputs_are_the_steady_fields(rows):
    def predict(body):
        return lenient(body) | {"id": uuid.uuid4().hex, "model_version": "7"}

    with app(predict) as url:
        init(f"{url}/score", *rows, "--ignore", "expected")
        target, data, _ = answered()
    assert not data.expected
    assert (target.endpoint().request_path, list(target.outputs)) == ("inputs", ["p"])


def page_for(schema):
    post = {"requestBody": {"content": {"application/json": {"schema": schema}}}}
    return {
        "paths": {"/score": {"post": post}, "/reload": {"post": {}}, "/healthz": {"get": {}}},
        "components": {
            "Trip": {"type": "object", "properties": dict.fromkeys(COLUMNS)},
            "Loop": {"properties": {"next": {"$ref": "#/components/Loop"}}},
        },
    }


PAGES = {
    "/openapi.json": page_for({"properties": {"trip": {"$ref": "#/components/Trip"}}}),
    "/healthz": "ok",
}


def test_an_openapi_page_gives_the_key_and_the_readiness_route(rows):
    with app(lambda body: score(**body["trip"]), PAGES) as url:
        init(f"{url}/score", *rows)
        endpoint = right_target().endpoint()
    assert (endpoint.request_path, endpoint.ready_path) == ("trip", "/healthz")


def test_routes_that_were_not_given_are_named_and_not_called(rows):
    with app(None, PAGES, heard := []) as url:
        assert "give the one that predicts: /score, /reload" in refused(url, *rows)
    assert {"/score", "/reload"}.isdisjoint(heard)


@pytest.mark.parametrize("has_page", [False, True])
@pytest.mark.parametrize(("key", "encoding"), [("image", "value"), ("images", "column")])
def test_a_folders_files_go_under_the_key_that_the_server_names(key, encoding, has_page):
    def sizes(body):
        if key not in body:
            return Reply(400) if has_page else missing(key)
        if isinstance(body[key], list) != (encoding == "column"):
            return Reply(400)
        size = lambda text: len(base64.b64decode(text))  # noqa: E731
        return {"size": size(body[key]) if encoding == "value" else list(map(size, body[key]))}

    Path("pictures").mkdir()
    for size in (1, 2, 3):
        Path(f"pictures/{size}.png").write_bytes(b"\xff" * size)
    kind = {"type": "string" if encoding == "value" else "array"}
    pages = {"/openapi.json": page_for({"properties": {key: kind}})} if has_page else {}
    with app(sizes, pages) as url:
        init(f"{url}/score", "--data", "pictures", "--protocol", "json")
        target, _, answers = answered()
    assert (target.endpoint().request_path, target.endpoint().encodings) == (key, (encoding,))
    assert answers["size"].tolist() == ([1] if encoding == "value" else [1, 2, 3])


def test_trials_are_few_and_one_refusal_is_shown_with_the_keys_to_set(rows):
    with app(lambda body: missing(uuid.uuid4().hex), heard=(heard := [])) as url:
        text = refused(f"{url}/score", *rows, "--protocol", "json")
    assert len(heard) == MOST_SHAPES and text.count("HTTP 422") == 1
    assert "`request_path`" in text


def test_the_refusal_that_is_shown_is_of_the_shape_that_got_furthest(rows):
    def predict(body):
        is_near = isinstance(body, dict) and isinstance(body.get("features"), dict)
        return json_reply({"error": "age must be a string" if is_near else "bad body"}, 400)

    with app(predict) as url:
        text = refused(f"{url}/score", *rows)
    assert "record under features" in text and "age must be" in text and "bad body" not in text


@pytest.mark.parametrize("schema", [{"$ref": "#/components/Loop"}, {"$ref": "http://x/y"}, [], 7])
def test_a_strange_page_gives_few_shapes(schema):
    assert len(list(OpenApi(page_for(schema), "").shapes("/score", COLUMNS))) < 10


def test_a_missing_column_or_query_parameter_is_no_wrapper():
    def shapes(*loc):
        return from_validation_error({"detail": [{"type": "missing", "loc": loc}]}, COLUMNS)

    assert Shape("trip", "record") in shapes("body", "trip")
    assert not (shapes("body", "age") or shapes("query", "key") or shapes("body", 0, "trip"))


def test_the_refusal_with_the_fewest_errors_of_validation_is_shown(rows):
    def predict(body):
        if not isinstance(body, dict):
            return json_reply({"detail": [{"type": "model_type", "loc": ["body"]}]}, 422)
        wrong = [n for n in (*COLUMNS, "tenure") if isinstance(body.get(n, []), list | dict)]
        return json_reply({"detail": [{"type": "bad", "loc": ["body", n]} for n in wrong]}, 422)

    with app(predict, PAGES) as url:
        text = refused(f"{url}/score", *rows)
    assert "bare record came" in text and "tenure" in text and "/reload" not in text


def test_the_refusal_is_of_the_content_type_that_the_page_lists(rows):
    form = {"content": {"multipart/form-data": {"schema": {"properties": {"city": {}}}}}}
    page = {"paths": {"/score": {"post": {"requestBody": form}}}}
    replies = {"/openapi.json": json_reply(page), "/score": missing("x")}
    with http_server(lambda call: replies.get(call.path, Reply(404))) as url:
        assert "as multipart: " in refused(f"{url}/score", *rows)
