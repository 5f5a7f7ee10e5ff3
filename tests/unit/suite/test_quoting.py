"""A quoted body is short, and still has its faulty part."""

import json

import pytest

from harness._util import text
from harness.codecs import binary_data
from harness.protos import inference
from harness.suite.runner.quoting import quoted

IMAGE = {"name": "image", "data": [0.25] * 50_000, "datatype": "FP99", "shape": [-1, 50_000]}
COLUMNS = [{"name": f"c{n}", "shape": [3], "data": [1, 2, 3]} for n in range(40)]


def dumped(document):
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        (
            dumped({"inputs": [IMAGE, IMAGE], "id": 42}),
            '"datatype":"FP99","shape":[-1,50000]}],"id":42',
        ),
        (
            dumped({"inputs": [*COLUMNS, COLUMNS[0]]}),
            '"c39","shape":[3],"data":[1,2,3]},{"name":"c0"',
        ),
        (
            dumped({"text": "a" * 9000 + "z", "top_k": "many", "more": "b" * 9000}),
            'z","top_k":"many"',
        ),
        (dumped({"inputs": [IMAGE]})[:-1], "50000]}]"),
        (
            binary_data.join({"inputs": [IMAGE]}, [b"\xff" * 999])[0],
            "}]} and then <999 bytes: \\xff",
        ),
        (b"Traceback\n" + b"  a frame\n" * 500_000 + b"KeyError: 'age'", "KeyError: 'age'"),
        (dumped([*[1, 0.5] * 500, "word", *[0.5] * 1000]), '...988 more...,"word",...988 more'),
        (dumped([*[0.5] * 1000, float("nan"), *[0.5] * 1000]), "more...,NaN,"),
        (dumped([*[[1, 2]] * 500, [1, None], *[[1, 2]] * 500]), "more...,[1,null],"),
        (dumped([*[[1, 2]] * 500, [1], *[[1, 2]] * 500]), "more...,[1],"),
        (dumped([*[{"a": 1}] * 500, {"b": 1}, *[{"a": 1}] * 500]), 'more...,{"b":1},'),
        (b"[" * 100_000, "more..."),
        (b"[" * 500 + b"1" * 5000 + b"]" * 500, "more..."),
    ],
    ids=[
        "image",
        "inputs",
        "text",
        "broken",
        "binary",
        "traceback",
        "word",
        "nan",
        "null",
        "ragged",
        "key",
        "deep",
        "huge-number",
    ],
)
def test_the_part_that_matters_stays(body, kept):
    shown = quoted(body)
    assert kept in shown and "more..." in shown and len(shown) < 850


def test_a_short_body_is_quoted_as_it_is():
    assert quoted(b'{"a": 1.50, "a": 1e3}') == '{"a": 1.50, "a": 1e3}'


def test_a_message_keeps_its_last_fields_and_the_size_of_its_bytes():
    message = inference.ModelInferRequest(model_name="m", raw_input_contents=[b"x" * 4095])
    message.inputs.add(name="x").contents.fp32_contents.extend([0.1] * 50_000)
    message.outputs.add(name="absent")
    message.parameters["p"].bool_param = False
    shown = quoted(message.SerializeToString(), type(message))
    assert shown.startswith('model_name: "m" parameters: {"p":{ bool_param: false }}')
    assert '0.1,0.1] } }] outputs: [{ name: "absent" }] raw_input_contents: [<4,095 bytes' in shown


@pytest.mark.parametrize("kind", [str, str.encode])
def test_no_cut_shows_part_of_a_secret(monkeypatch, kind):
    monkeypatch.setattr(text, "_secrets", set())
    text.keep_secret("QRSTUVWXYZ")
    text.keep_parameter_secret("key", "JK")
    for shift in range(40):
        for middle in (100, 10_000):
            side = "QRSTUVWXYZ &key=JK "
            whole = "." * shift + side + "." * middle + side + "." * shift
            assert not any(map(str.isupper, text.both_ends(kind(whole), 40)))
