"""One run of `harness explore`: its views, its verdict and its file of rows."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import orjson

from harness._util.atomic import replacing
from harness._util.text import counted
from harness.answers.evidence import too_few_rows
from harness.asking.asker import why_it_failed, why_stopped
from harness.asking.window import CONCURRENCY
from harness.clients import connect, status
from harness.clients.v2.codec import V2Codec
from harness.data import DataFile, Dataset
from harness.diff.pairing import Progress, require_two_servers
from harness.diff.run import tolerance_of
from harness.diff.sides import Feed, feed_of
from harness.errors import CannotEncode, HarnessError, TargetError
from harness.explore.findings import described
from harness.explore.search import Exploration
from harness.explore.space import Space
from harness.explore.views import View, ViewPair, Yardstick
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.explore import ExploreFinding, ExploreReport, RowsTried
from harness.target import Target
from harness.target.data import Data

_ROWS_TO_LEARN_FROM = 20_000


def run_explore(
    target: Target,
    new: Target | None = None,
    *,
    data: str | None = None,
    endpoint: str | None = None,
    new_endpoint: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    min_cosine: float | None = None,
    top_k: int | None = None,
    match_by: str | None = None,
    max_time_s: float = 60.0,
    max_findings: int = 10,
    seed: int = 0,
    out: Path | None = None,
    concurrency: int = CONCURRENCY,
    progress: Progress = lambda done, total: None,
) -> ExploreReport:
    """Look for valid rows on which `target` fails, or on which `new` differs from it.

    `out` gets the rows of the findings. `progress` counts seconds.
    """
    started = time.monotonic()
    if not (0 < max_time_s < math.inf and max_findings > 0):
        raise HarnessError(Reason("arguments", "--max-time and --max-findings must be above 0"))
    flags = {
        "rtol": rtol,
        "atol": atol,
        "min_cosine": min_cosine,
        "top_k": top_k,
        "match_by": match_by,
    }
    given = {key: value for key, value in flags.items() if value is not None}
    yardstick = Yardstick(tolerance_of(target, new or target, given))
    feed = feed_of(target, data, None)
    rows = DataFile(target.data_named(data)).sample(_ROWS_TO_LEARN_FROM, seed)
    if out:
        _require_writable(out, rows, [target.data_named(data), *target.data, *(new or target).data])
    notes: list[Reason] = []
    with ExitStack() as stack:
        opener = _Opener(
            stack, feed, rows, all(t.rowwise for t in (target, new or target)), concurrency
        )
        if new:
            contrasts = opener.of_two([(target, endpoint), (new, new_endpoint)], yardstick)
        else:
            contrasts = list(opener.of_one(target, endpoint, yardstick, notes))
        codec = contrasts[0].views[0].asker.client.codec
        space = Space(
            rows, rows.inputs or (codec.signature.inputs if isinstance(codec, V2Codec) else ())
        )
        search = Exploration(space, contrasts, seed, max_time_s, max_findings)
        total = math.ceil(max_time_s)
        search.run(
            lambda: progress(min(int(time.monotonic() - started), total), total), feed.chunk_size
        )
    findings = search.findings.results()
    if search.fatal and search.silence:
        fatal = described(space, search.fatal, [])
        fatal.what = search.silence.error.reason.within(fatal.what, code="silence")
        findings.insert(0, fatal)
    if out and (findings or not out.exists()):  # An earlier run's rows still test the fix.
        _write_rows(search, feed, out)
    sent, answered = search.generators.sent, search.generators.answered
    return ExploreReport(
        **_judge(search, findings, is_random=not (new or target.deterministic))._asdict(),
        sides=[view.side for view in contrasts[0].views],
        views=list(dict.fromkeys(view.name for c in contrasts for view in c.views)),
        data=feed.name,
        rule=yardstick.tolerance.rule,
        seed=seed,
        seconds=round(time.monotonic() - started, 3),
        tried=[RowsTried(kind=k, rows=n, answered=answered[k]) for k, n in sent.most_common()],
        found=findings,
        suspect_recombined=search.counts["suspect recombined"],
        notes=list(dict.fromkeys([*notes, *_notes(search, findings)])),
    )


class _Opener:
    """Connects the views, and sees that each answers the user's own rows."""

    def __init__(
        self, stack: ExitStack, feed: Feed, rows: Dataset, is_rowwise: bool, concurrency: int
    ) -> None:
        self._concurrency = concurrency
        self._stack, self._feed, self._rows, self._is_rowwise = stack, feed, rows, is_rowwise
        self._by_endpoint: dict[str | None, View] = {}

    def _view(
        self, name: str, target: Target, endpoint: str | None, encoding: str | None = None
    ) -> View:
        if encoding and (first := self._by_endpoint.get(endpoint)):
            view = first.variant(name, encoding, is_alone=first.is_alone)
        else:
            client = self._stack.enter_context(connect(target, endpoint))
            view = View(
                name,
                client,
                self._feed,
                encoding,
                rowwise=self._is_rowwise,
                concurrency=self._concurrency,
            )
            self._by_endpoint[endpoint] = view
        view.require_answers(self._rows)
        return view

    def of_two(
        self, sides: list[tuple[Target, str | None]], yardstick: Yardstick
    ) -> list[ViewPair]:
        old, new = (
            self._view(name, *side) for name, side in zip(("OLD", "NEW"), sides, strict=True)
        )
        require_two_servers(old, new, self._rows)
        pairs = [[old, new]] + [[old.alone(), new.alone()]] * (not (old.is_alone and new.is_alone))
        return [ViewPair(p, yardstick, "OLD and NEW answer differently", True) for p in pairs]

    def of_one(
        self, target: Target, only: str | None, yardstick: Yardstick, notes: list[Reason]
    ) -> Iterator[ViewPair]:
        def unless_random(sentence: str) -> str:
            return sentence if target.deterministic else ""

        endpoints = [target.endpoint(only)] if only else target.endpoints
        ways = [(endpoint.name, code) for endpoint in endpoints for code in endpoint.encodings]
        main = None
        for endpoint, encoding in ways:
            name = f"{target.name} ({endpoint}, {encoding})" if ways[1:] else target.name
            try:
                view = self._view(name, target, endpoint, encoding)
            except (CannotEncode, TargetError) as error:
                notes.append(error.reason.within(f"{name} was left out"))
                continue
            if main:
                sentence = f"{main.name} and {name} answer differently"
                yield ViewPair([main, view], yardstick, unless_random(sentence))
                continue
            yield ViewPair([main := view], yardstick)
            if not main.is_alone:
                sentence = f"{name} answers differently alone and in a batch"
                yield ViewPair([main, main.alone()], yardstick, unless_random(sentence))
        if not main:
            raise HarnessError(Reason.joined(notes))


def _judge(search: Exploration, findings: list[ExploreFinding], *, is_random: bool) -> Judgement:
    sent, answered = search.generators.sent, search.generators.answered
    tried = counted(sent.total(), "row")
    if findings:
        first, count = findings[0], counted(len(findings), "finding")
        row = Reason("row", f"{count} in {tried}; {first.what.statements[0].sentence}", first.text)
        return Judgement(Verdict.FAIL, row)
    if fault := next(_faults(search), None):
        return Judgement(Verdict.FAIL, fault)
    if silence := search.silence:
        stopped = why_stopped(silence.error).within(f"{silence.view.name} stopped answering")
        return Judgement(Verdict.ERROR, stopped)
    if doubt := next(filter(None, _doubts(search, is_random=is_random)), None):
        return Judgement(Verdict.INCONCLUSIVE, doubt)
    what = "the same answers" if search.contrasts[0].is_migration else "proper answers"
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in answered.most_common() if count)
    sentence = f"{counted(answered.total(), 'row')} got {what} ({kinds})"
    return Judgement(Verdict.PASS, Reason("nothing-found", sentence))


def _faults(search: Exploration) -> Iterator[Reason]:
    """Failures of requests whose rows were each answered. OLD's own excuse NEW's."""
    main = search.contrasts[0]
    if main.is_migration and (main.views[0].asker.fault or main.views[0].asker.refused_batch):
        return
    for view in (view for contrast in search.contrasts for view in contrast.views[-1:]):
        if view.asker.fault:
            yield why_it_failed(view.asker.fault, view.name)
        # A refused batch was twice the present size. If one as large worked, size is no excuse.
        refusal, was_small = view.asker.refused_batch, 2 * view.asker.batch <= view.largest_request
        if refusal and was_small and status.blame(refusal) == "server error":
            sentence = f"{view.name} fails on a batch whose rows it answers in halves"
            yield refusal.reason.within(sentence, code="failed-request")


def _doubts(search: Exploration, *, is_random: bool) -> Iterator[Reason | None]:
    """Why finding nothing would prove nothing."""
    sent, answered, findings = search.generators.sent, search.generators.answered, search.findings
    if not is_random and (noisy := search.yardstick.noise):
        sentence = f"nothing was confirmed, but {', '.join(map(repr, noisy))} is not repeatable"
        advice = "make the model repeatable, or set a [tolerance] above its noise"
        yield Reason("noise", f"{sentence}, which could hide a fault", advice=advice)
    if findings.unconfirmed:
        rows = counted(findings.unconfirmed, "row")
        sentence = f"{rows} looked wrong, but not each time that they were asked again"
        advice = "look for noise, replicas that differ, or mix-ups when requests overlap"
        yield Reason("noise", sentence, advice=advice)
    if (left := len(findings.waiting) + search.unswept) or search.counts["rounds"] == 0:
        sentence = f"the time was up with {counted(left, 'unusual row')} still to be asked"
        yield Reason("out-of-time", sentence, advice="raise --max-time")
    own = sent["from the file"]
    if sent.total() == own:
        sentence = "no row could be made that the file lacks, since no input can be varied"
        yield Reason("no-new-rows", sentence, advice="add rows, or use `diff` or `conformance`")
    new = answered.total() - answered["from the file"]
    yield too_few_rows(new, sent.total() - own - new)
    yield search.evidence.doubt()
    yield from (counts.doubt(name) for (_, name), counts in search.rankings.items())


def _notes(search: Exploration, findings: list[ExploreFinding]) -> Iterator[Reason]:
    for view in dict.fromkeys(view for contrast in search.contrasts for view in contrast.views):
        yield from view.notes(view.name)
    counts = search.counts
    if search.contrasts[0].is_migration and (failed := counts["failed everywhere"]):
        sentence = f"both sides failed on {counted(failed, 'row')}"
        yield Reason("shared-fault", sentence, advice="explore NEW by itself to see which")
    if excused := counts["excused"] + search.findings.rounded:
        sentence = f"{counted(excused, 'row')} differed by no more than noise or float rounding"
        yield Reason("rounding", sentence)
    if counts["silences"]:
        sentence = f"{counted(counts['silences'], 'request')} got no reply, which no row explains"
        yield Reason("silence", sentence)
    if findings and search.yardstick.tolerance.has_allowance:
        yield Reason("allowance", "`max_differing` does not apply to rows that were sought out")


def _require_writable(out: Path, rows: Dataset, sources: list[Data]) -> None:
    problem = ""
    if out.suffix.lower() != ".jsonl":
        problem = "it writes JSON Lines, so give it a name that ends in .jsonl"
    elif not out.parent.is_dir():
        problem = "there is no such folder"
    elif any(out.resolve().is_relative_to(spec.file.resolve()) for spec in sources):
        problem = "that file holds the target's own rows"
    elif any(isinstance(value, bytes) for value in rows.rows.record(0).values()):
        problem = "these rows hold files, which JSON cannot carry"
    if problem:
        raise HarnessError(Reason("arguments", f"--out {out}: {problem}"))


def _write_rows(search: Exploration, feed: Feed, out: Path) -> None:
    """Under the file's own column names. The rows of one request stay together."""
    suspects = [search.fatal, *(e for cause in search.findings.causes for e in cause.examples)]
    rows = {row.values: row for suspect in suspects if suspect for row in suspect.request}
    with replacing(out) as draft, draft.open("wb") as file:
        for row in rows.values():
            record = search.space.batch([row]).data.rows.record(0)
            named = {feed.renamed.get(name, name): value for name, value in record.items()}
            file.write(orjson.dumps(named, option=orjson.OPT_APPEND_NEWLINE))
