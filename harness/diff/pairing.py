"""OLD and NEW side by side on the same rows, as `diff` and `gate` ask them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.asking.asker import why_it_failed
from harness.asking.replacement import FirstAnswers, Replacement
from harness.clients import connect
from harness.data import Dataset
from harness.diff.sides import Feed, Recording, Served, feed_of, sides_of
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.target import Target
from harness.target.model import Accuracy

Progress = Callable[[int, int], None]
"""A callback that takes the number of rows done and the total."""


class SidePair:
    old: Served | Recording
    new: Served | Recording
    """`opened` sets both."""

    def __init__(
        self,
        old: Target | Path,
        new: Target | Path,
        data: str | None,
        limit: int | None,
        *,
        stream: bool = False,
    ) -> None:
        first, second = sides_of(old, new)
        if stream or any(isinstance(s, Recording) and s.side.streamed for s in (first, second)):
            first, second = _on_streams(first, second)
        self.sources, self.feed = (first, second), _feed_between(first, second, data, limit)
        self.targets = [side for side in (old, new) if isinstance(side, Target)]
        stated = (t.accuracy for t in self.targets if "accuracy" in t.model_fields_set)
        self.accuracy = next(stated, Accuracy())
        self.sides: dict[str, Served | Recording] = {}
        self._early: dict[str, FirstAnswers] = {}

    @contextmanager
    def opened(self, endpoints: tuple[str | None, str | None], concurrency: int) -> Iterator[None]:
        rowwise = all((s if isinstance(s, Target) else s.header).rowwise for s in self.sources)
        with ExitStack() as stack:
            for name, source, endpoint in zip(("OLD", "NEW"), self.sources, endpoints, strict=True):
                if isinstance(source, Recording):
                    source.follow(self.feed)
                    self.sides[name] = source
                    continue
                client = stack.enter_context(connect(source, endpoint))
                side = Served(client, self.feed, rowwise=rowwise, concurrency=concurrency)
                self.sides[name] = side
                self._early[name] = stack.enter_context(FirstAnswers(client).listening(side.asker))
            self.old, self.new = self.sides.values()
            yield

    def chunks(self, progress: Progress) -> Iterator[tuple[Dataset, bool]]:
        """The rows to ask, and whether they are the last, for as long as both sides answer."""
        progress(done := 0, self.feed.total)
        for chunk in self.feed.chunks(self.old, self.new):
            if not done:
                require_two_servers(self.old, self.new, chunk)
            done += len(chunk)
            yield chunk, done == self.feed.total
            progress(done, self.feed.total)
            if self.stops():
                return

    def stops(self) -> list[Reason]:
        named = self.sides.items()
        return [s.stopped.within(f"{name} stopped answering") for name, s in named if s.stopped]

    def fault_of_new(self) -> Reason | None:
        fault = self.new.asker.fault if isinstance(self.new, Served) else None
        return why_it_failed(fault, "NEW") if fault else None

    def replacements(self) -> dict[str, Replacement]:
        """The sides whose model has changed since their first answers, which are asked again."""
        early = {} if self.stops() else self._early
        return {name: change for name, each in early.items() if (change := each.replacement())}


def despite(changes: Mapping[str, Replacement], found: Judgement) -> Judgement:
    """The differences are not those of two models if a side changed on the way. NEW still fails
    if it names no other version, since it may as well have gone wrong."""
    if not changes or found.verdict in (Verdict.PASS, Verdict.ERROR):
        return found
    reasons = [change.reason.within(name) for name, change in changes.items()]
    if all(name == "NEW" and not change.is_named for name, change in changes.items()):
        return Judgement(found.verdict, Reason.joined([*reasons, found.reason]))
    return Judgement(Verdict.INCONCLUSIVE, Reason.joined(reasons))


def require_two_servers(old: Served | Recording, new: Served | Recording, rows: Dataset) -> None:
    if (
        isinstance(old, Served)
        and isinstance(new, Served)
        and old.call_for(rows) == new.call_for(rows)
    ):
        raise HarnessError(
            Reason(
                "one-side",
                "OLD and NEW name the same address, model and headers, so NEW would never be asked",
                advice="correct NEW's `url`; to compare one server over time, record it now",
            )
        )


def _on_streams(*sides: Target | Recording) -> list[Target | Recording]:
    """A side without a stream keeps its plain call, as when a model begins to stream."""
    if not any(s.stream if isinstance(s, Target) else s.side.streamed for s in sides):
        raise HarnessError("--stream: neither side streams; add [stream] with its `dialect`")
    return [s.streamed() if isinstance(s, Target) and s.stream else s for s in sides]


def _feed_between(
    old: Target | Recording, new: Target | Recording, data: str | None, limit: int | None
) -> Feed:
    source = new if isinstance(old, Target) and not old.data and isinstance(new, Recording) else old
    if isinstance(source, Target):
        if data is None and isinstance(new, Recording):
            data = next((spec.name for spec in source.data if spec.name == new.header.data), None)
        return feed_of(source, data, limit)
    if data not in (None, source.header.data):
        raise HarnessError(f"the recording holds the data {source.header.data!r}, not {data!r}")
    return source.feed(limit)
