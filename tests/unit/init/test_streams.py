import pytest

from harness.target import load_target
from tests.support.command import harness
from tests.support.fakes.streams import DIALECTS, stream_server


def init(fake, protocol):
    out, rows = fake.file.with_name("new.toml"), fake.target.data_named().file
    words = ["--model", fake.target.model, "--data", rows, "--out", out]
    done = harness("init", fake.urls[protocol], *words)
    assert done.code == 0, done.text
    return out, done.text


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])
def test_the_dialect_of_a_model_that_only_streams_is_found(tmp_path, dialect, protocol):
    with stream_server(tmp_path, dialect) as fake:
        out, said = init(fake, protocol)
    stream = load_target(out).stream
    assert (stream.dialect, stream.only) == (dialect, True)
    assert f"in the dialect {dialect}" in said and "not with the expected" not in said


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_stream_of_the_plain_reply_is_only_suggested(tmp_path, dialect):
    with stream_server(tmp_path, dialect, model="risk") as fake:
        out, said = init(fake, "v2-grpc")
    assert load_target(out).stream is None and "uncomment [stream]" in said
    out.write_text(
        out.read_text().replace("# [stream]", "[stream]").replace("# dialect", "dialect")
    )
    assert load_target(out).stream.dialect == dialect


def test_a_stream_with_other_answers_gets_rows_without_the_plain_ones(tmp_path):
    with stream_server(tmp_path, "triton", "streams_twice", model="risk") as fake:
        target = load_target(init(fake, "v2-rest")[0])
    streamed = target.streamed().data_named()
    assert (target.streams, target.data_named().expected) == (False, "expected")
    assert (streamed.expected, streamed.ignore) == (None, ("expected",))


@pytest.mark.parametrize("cut", [0, 2])
@pytest.mark.parametrize("flags", [(), ("whole_text",)], ids=["only", "beside"])
def test_pieces_of_the_expected_text_are_joined(tmp_path, monkeypatch, flags, cut):
    monkeypatch.setattr("tests.support.fakes.streams.random.randint", lambda low, high: cut)
    (tmp_path / "texts.csv").write_text("text,expected\na cab,A CAB\nno tip,NO TIP\n")
    data = [{"file": "texts.csv"}]
    with stream_server(tmp_path, "triton", "cuts_anywhere", *flags, data=data) as fake:
        out, said = init(fake, "v2-rest")
    stream = load_target(out).stream
    assert (stream.join_text, stream.only, stream.data) == (True, not flags, None)
    assert "not with the expected" not in said
