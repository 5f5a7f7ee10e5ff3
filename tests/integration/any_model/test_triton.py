"""Models that are not one matrix, on real Triton, from `init` to `load`."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from harness import connect, load_data, load_target
from tests.integration.any_model.journey import check_and_load, init, passes, save_rows
from tests.support.triton import triton

pytestmark = pytest.mark.reference

CONFIGS = {
    "unbatched": """
        input { name: "x" data_type: TYPE_FP32 dims: [4] }
        output { name: "y" data_type: TYPE_FP32 dims: [2] }""",
    "tokens": """
        max_batch_size: 8
        input { name: "input_ids" data_type: TYPE_INT64 dims: [-1] }
        input { name: "attention_mask" data_type: TYPE_INT64 dims: [-1] }
        input { name: "bias" data_type: TYPE_INT64 dims: [1] optional: true }
        output { name: "y" data_type: TYPE_INT64 dims: [-1] }""",
    "detector": """
        input { name: "image" data_type: TYPE_FP32 dims: [-1, -1] }
        output { name: "y" data_type: TYPE_FP32 dims: [-1, 4] }
        output { name: "scores" data_type: TYPE_FP32 dims: [-1] }""",
    "half": """
        max_batch_size: 16
        input { name: "x" data_type: TYPE_FP16 dims: [3] }
        output { name: "y" data_type: TYPE_FP16 dims: [3] }""",
    "pictures": """
        max_batch_size: 4
        input { name: "image" data_type: TYPE_STRING dims: [1] }
        output { name: "y" data_type: TYPE_INT64 dims: [1] }""",
}
ROWS = range(12)
EVERY_ROW = {"v2-rest": 12, "v2-grpc": 12}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("models")
    for name, config in CONFIGS.items():
        (version := repository / name / "1").mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("triton_model.py"), version / "model.py")
        common = 'backend: "python" instance_group { kind: KIND_CPU }'
        (repository / name / "config.pbtxt").write_text(common + config)
    with triton(repository) as running:
        yield running


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answers():
    target = load_target("target.toml")
    data = load_data(target.data_named())
    with connect(target) as client:
        return [client.predict(data.take([row])).outputs["y"][0] for row in range(len(data))]


def record_and_expect():
    """Makes the server's own answers the expected ones, where the rows' file has none."""
    passes("record", "target.toml", "--out", "answers.parquet")
    for endpoint in ("v2-rest", "v2-grpc"):
        said = passes("diff", "answers.parquet", "target.toml", "--new-endpoint", endpoint)
        assert "12 rows got the same answers" in said


def test_a_model_without_a_batch_axis(server):
    rows = save_rows({"x": [n, 0.5, -n, 2], "expected": [n + 0.5, 2 - n]} for n in ROWS)
    keys = init(server.rest, server.grpc, "--model", "unbatched", "--data", rows)
    assert keys["batch_axis"] is False
    assert check_and_load() == EVERY_ROW


def sentence(n):
    ids = [101, *range(n, n + n % 4), 1000 + n]
    row = {"input_ids": ids, "attention_mask": [1] * len(ids)}
    bias = {"bias": [7]} if n % 3 == 0 else {}
    return row | bias | {"expected": [2 * id + (7 if bias else 0) for id in ids]}


def test_token_ids_of_mixed_length(server):
    rows = save_rows(map(sentence, ROWS))
    assert init(server.rest, server.grpc, "--model", "tokens", "--data", rows)["max_batch"] == 8
    assert check_and_load() == EVERY_ROW


@pytest.mark.parametrize("transport", ["rest", "grpc"])
def test_the_configuration_is_read(server, transport):
    """With made-up rows, nothing else tells that an input is optional."""
    keys = init(getattr(server, transport), "--model", "tokens")
    assert [each["name"] for each in keys["data"][0]["inputs"] if each.get("optional")] == ["bias"]
    assert keys["max_batch"] == 8


def scene(n):
    image = np.full((4 + n % 2, 6), n / 100)
    image[n % 4, : n % 3] = 0.75 + n / 100
    return {"image": image.tolist()}


def test_a_detector_with_empty_answers(server):
    words = [server.rest, server.grpc, "--model", "detector", "--force", "--data"]
    init(*words, save_rows(map(scene, ROWS)))
    assert [boxes.shape for boxes in answers()] == [(n % 3, 4) for n in ROWS]
    record_and_expect()
    init(*words, "answers.parquet")
    assert check_and_load() == EVERY_ROW


def test_half_precision(server):
    rows = save_rows({"x": [n / 4, -n, 1024], "expected": [n / 2, -2 * n, 2048]} for n in ROWS)
    keys = init(server.rest, server.grpc, "--model", "half", "--data", rows)
    assert keys["endpoints"][0]["encodings"] == ["binary"]
    assert check_and_load() == EVERY_ROW


def png(width):
    """One grey line of pixels."""

    def chunk(content):
        size, checksum = len(content) - 4, zlib.crc32(content)
        return size.to_bytes(4) + content + checksum.to_bytes(4)

    header = b"IHDR" + struct.pack(">IIB4x", width, 1, 8)
    pixels = b"IDAT" + zlib.compress(bytes(range(width + 1)))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, pixels, b"IEND"]))


def test_encoded_pictures(server):
    contents = [png(10 * n + 1) for n in ROWS]
    Path("pictures").mkdir()
    for n, content in enumerate(contents):
        Path("pictures", f"{n:02}.png").write_bytes(content)
    words = [server.rest, server.grpc, "--model", "pictures", "--force", "--data"]
    assert init(*words, "pictures")["max_batch"] == 4
    assert [each.item() for each in answers()] == list(map(zlib.crc32, contents))
    record_and_expect()
    init(*words, "answers.parquet")
    assert check_and_load() == EVERY_ROW
