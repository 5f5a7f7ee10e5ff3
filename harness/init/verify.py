"""Tries a target file as it was written, on each of its endpoints."""

from collections.abc import Iterator

from harness._util.text import counted
from harness.answers.compare import compare
from harness.answers.evidence import telling_rows
from harness.asking.advice import spelling_advice
from harness.clients import Client, connect
from harness.clients.retries import Retries
from harness.data import Dataset
from harness.init.mismatch import likely_cause
from harness.init.trial import ROWS_IN_A_BATCH, ask_in_turn, first_rows
from harness.rows import Answers
from harness.target import Endpoint, Target

WRONG = "answers, but not with the expected answers"


def remarks(target: Target, endpoint: Endpoint) -> Iterator[str]:
    """Sentences about rows that cannot be sent or tell, and last about answers that are wrong."""
    data = first_rows(target.data_named())
    with connect(target, endpoint.name, retries=Retries()) as client:
        fit = client.codec.encodable(data)
        rows, encoding = fit.data.take(slice(ROWS_IN_A_BATCH)), fit.encoding
        if fit.skipped:
            yield (
                f"{endpoint.name} cannot carry {fit.skipped} of the first {len(data)} rows, which "
                f"runs will skip: {fit.reason}."
            )
        rows, answers = ask_in_turn(client, rows, encoding, client.max_batch(rows))
        if not rows.expected and len(rows) > 1 and not len(telling_rows(answers, target.tolerance)):
            yield (
                f"{endpoint.name} gave one and the same answer to {len(rows)} rows. Runs will be "
                "inconclusive unless other rows get other answers; give such rows with --data."
            )
        if not rows.expected or (found := compare(rows.expected, answers)).same:
            return
        yield (
            f"{endpoint.name} {WRONG}: {found.differs.sum()} of "
            f"{counted(len(rows), 'row')} differ ({found.how or 'in their values'}). "
            f"Likely cause: {_cause(client, rows, answers, encoding)}."
        )


def _cause(client: Client, rows: Dataset, answers: Answers, encoding: str) -> str:
    if client.max_batch(rows) > 1:
        wrong = rows.take(compare(rows.expected or {}, answers).differs)
        wrong, alone = ask_in_turn(client, wrong, encoding, 1)
        if compare(wrong.expected or {}, alone).same:
            return "the server mixes up the rows of a batch, since they are right when sent alone"
    if cause := likely_cause(rows, answers, client.target.tolerance):
        return cause
    if not client.target.named_columns:
        return "the model reads columns by position; list them in its order under `columns`"
    return (
        "`expected` comes from another version of the model, or from inputs that were prepared or "
        f"ordered otherwise{spelling_advice(client, rows, encoding)}"
    )
