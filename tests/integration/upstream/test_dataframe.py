"""Our DataFrame JSON against pandas."""

import orjson
import pytest

from harness import payloads, replies
from harness.codecs import strict_json
from harness.rows import Rows
from harness.target.endpoint import ENCODINGS
from tests.integration.upstream.asking import ask
from tests.support.strategies import plain

pytestmark = pytest.mark.reference

ORIENTS = ENCODINGS["dataframe"]
# Twelve rows, since the label "10" sorts before "2".
WHOLE = {
    "z": [0.1, 1e300, 5e-324] * 4,
    "id": [2**63 - 1 - row for row in range(12)],
    "city": ["Zürich", "", "東京"] * 4,
    "flag": [True, False] * 6,
}
GAPS = WHOLE | {"fare": [1.5, None] * 6, "note": [None, "null"] * 6}
LABELLED = ("dict", "split", "index", "tight")


@pytest.fixture(scope="module")
def pandas():
    forwards = list(range(12))
    questions = {
        "read": {o: (o, orjson.dumps(payloads.dataframe_json(Rows(GAPS), o))) for o in ORIENTS},
        "write": {o: (o, WHOLE, forwards) for o in ORIENTS}
        | {(o, "reversed"): (o, WHOLE, forwards[::-1]) for o in LABELLED},
    }
    return ask("mlserver", "with_pandas", questions)


@pytest.mark.parametrize("orient", ORIENTS)
def test_pandas_reads_what_we_send(pandas, orient):
    frame = pandas["read"][orient]
    assert [(name, plain(column)) for name, column in frame.items()] == list(GAPS.items())


@pytest.mark.parametrize("orient", ORIENTS)
def test_we_send_what_pandas_would(pandas, orient):
    assert payloads.dataframe_json(Rows(WHOLE), orient) == orjson.loads(pandas["write"][orient])


@pytest.mark.parametrize("case", [*ORIENTS, *((o, "reversed") for o in LABELLED)], ids=str)
def test_we_read_what_pandas_answers(pandas, case):
    labels = [str(row) for row in range(12)]
    read = replies.dataframe_json(strict_json.parse(pandas["write"][case]), labels)
    assert {name: plain(column) for name, column in read.outputs.items()} == WHOLE
