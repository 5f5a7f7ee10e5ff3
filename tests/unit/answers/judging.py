from harness.answers.tally import Tally
from harness.data import Dataset
from harness.replies import dataframe_json
from harness.rows import Rows
from harness.target.model import Tolerance


def decoded(answers):
    """As they would come from a JSON server."""
    return dataframe_json({"predictions": answers}, []).outputs


def tallied(old, new, *, is_own=False, **keys):
    tally = Tally(Tolerance(**keys), is_own=is_own)
    rows = Rows({"text": [f"row {n}" for n in range(len(old))]})
    tally.add(Dataset("rows", rows, expected=decoded(old)), decoded(new))
    return tally
