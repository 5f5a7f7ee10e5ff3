"""`init --curl` follows a command whose body is not plain JSON, or whose route is a known one."""

from pathlib import Path

import pytest

from tests.support.fakes.bodies import score
from tests.support.fakes.retrieval import retrieval_server
from tests.unit.init.test_bodies import PICTURES, _rows, url  # noqa: F401
from tests.unit.init.test_init import answered, in_empty_folder, init  # noqa: F401


def start(command, *options):
    Path("call.sh").write_text(f"curl {command}")
    init("--curl", "call.sh", *options)
    target, data, answers = answered()
    (answer,) = answers.values()
    return target.endpoint(), data, answer.ravel().tolist()


@pytest.mark.parametrize("options", [(), ("--data", "pictures")])
@pytest.mark.parametrize(
    ("call", "protocol", "constants"),
    [
        ("with-field -F photo=@pictures/0.jpg -F size=huge", "multipart", {"size": "huge"}),
        ("raw -T pictures/0.jpg", "raw", {}),
        ("raw -H 'Content-Type: image/jpeg' --data-binary @pictures/0.jpg", "raw", {}),
    ],
)
def test_files_go_as_the_command_sends_its_own(url, call, protocol, constants, options):  # noqa: F811
    endpoint, _, answers = start(f"{url}/{call}", *options)
    assert (endpoint.protocol, endpoint.request_fields) == (protocol, constants)
    assert answers == [score(PICTURES[0])]


@pytest.mark.parametrize("options", [(), ("--data", "rows.csv")])
@pytest.mark.parametrize(
    ("call", "protocol"),
    [
        (r"csv -H 'content-type: text/csv' -d $'0.5,0\n1.5,1'", "csv"),
        (r"header -H 'content-type: text/csv' -d $'a,b\n0.5,0\n1.5,1'", "csv"),
        (
            """lines -H content-type:application/jsonlines -d '{"features": [0.5, 0]}'""",
            "json-lines",
        ),
        ("form -d a=0.5 -d b=0", "form"),
    ],
)
def test_a_table_goes_as_the_command_sends_its_own(url, call, protocol, options):  # noqa: F811
    endpoint, _, answers = start(f"{url}/{call}", *options)
    assert (endpoint.protocol, answers[0]) == (protocol, 0.5)


@pytest.mark.parametrize("options", [(), ("--data", "texts.txt")])
@pytest.mark.parametrize(
    ("call", "protocol"),
    [
        ("""v1/embeddings -d '{"model": "mini", "input": "a b", "user": "u"}'""", "embeddings"),
        ("""rerank -d '{"query": "a", "documents": ["a", "b c"], "user": "u"}'""", "rerank"),
    ],
)
def test_a_known_route_keeps_its_protocol_and_the_other_fields(call, protocol, options):
    Path("texts.txt").write_text("one text\nanother text\na third\n")
    with retrieval_server() as served:
        Path("call.sh").write_text(f"curl {served}/plain/{call}")
        init("--curl", "call.sh", *options)
        endpoint = answered()[0].endpoint()
    assert (endpoint.protocol, endpoint.request_fields) == (protocol, {"user": "u"})
