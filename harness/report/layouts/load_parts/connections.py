"""How a load's requests, faults and slow answers were spread over its connections."""

from collections.abc import Iterator

from harness._util.text import counted
from harness.report.layouts.blocks import Bar, Bars, Block, Shown, TableBlock
from harness.results.load import ConnectionUse, LoadReport

_SERIES = {"others": "--series-5", "slow": "--series-1", "errors": "--bad", "wrong": "--odd"}
_BARS_BESIDE_CLUSTERS = 8


def notes(report: LoadReport) -> Iterator[str]:
    if not (connections := report.connections):
        return
    for what, count in (
        ("Wrong answers", connections.wrong_cluster),
        ("Errors", connections.error_cluster),
        ("Slow answers", connections.slow_cluster),
    ):
        if count:
            where = f"{count:,} of {connections.used:,} connections"
            yield f"{what} cluster on {where}, so one replica may be at fault."
    if connections.waited:
        waited = counted(connections.waited, "request")
        yield f"{waited} waited for one of our connections, which counts as the generator's lag."


def blocks(report: LoadReport) -> Iterator[Block]:
    if not (connections := report.connections) or not connections.listed:
        return
    clustered = connections.wrong_cluster + connections.error_cluster + connections.slow_cluster
    drawn = connections.listed[: clustered + _BARS_BESIDE_CLUSTERS]
    slow = "A slow answer took over twice as long as the quickest quarter at the time."

    def caption(count: int) -> str:
        order = "those in a cluster, and then the busiest" if clustered else "the busiest"
        cut = f"{count:,} of {connections.used:,}: {order}. "
        return cut + slow if count < connections.used else slow

    yield Bars(
        "Requests by connection", _SERIES, list(map(_bar, drawn)), caption=caption(len(drawn))
    )
    if clustered:
        rows = [
            [one.address, *(f"{n:,}" for n in (one.requests, one.wrong, one.errors, one.slow))]
            for one in connections.listed
        ]
        header = ("address", "requests", "wrong", "errors", "slow")
        yield TableBlock(
            "Connections",
            header,
            rows,
            caption=caption(len(rows)),
            shown=Shown.EVERYWHERE,
            half=True,
        )


def _bar(use: ConnectionUse) -> Bar:
    slow = min(use.slow, use.requests - use.errors - use.wrong)  # a wrong answer may be slow too
    others = use.requests - use.errors - use.wrong - slow
    counts = {"slow": use.slow, "failed": use.errors, "wrong": use.wrong}
    said = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    text = f"{use.requests:,}" + (f" ({said})" if said else "")
    return Bar(use.address, (others, slow, use.errors, use.wrong), text)
