"""CPU per request for a 100 KB multipart upload, beside stock Locust and k6.

The peers are given the form ready-made, which is their cheapest way to send it. Exits with 1 if the
target is missed or could not be measured.
"""

import argparse
import os
import random
import statistics
import sys

from harness.clients import connect
from harness.data import DataFile
from harness.data.formats.parquet import database
from harness.target import load_target

from .cpu import IN_FLIGHT, ROUNDS, Tool, measure
from .null_server import ANSWER, HTTP, SCRIPTS, SMALL, NullServer
from .tables import describe_machine, judged, median_and_range, print_table
from .tools import Failed, Run, harness, locust

_FILES, _FILE_BYTES = 32, 100_000
_RUN_S = 3
_LEAST_RATIO = 3


def _write_uploads(server: NullServer) -> None:
    """Replaces the server's target and rows, and saves the first row's form for the peers."""
    folder, rng = server.folder, random.Random(0)
    rows = [(rng.randbytes(_FILE_BYTES), ANSWER) for _ in range(_FILES)]
    with database() as connection:
        connection.execute("CREATE TABLE uploads (image BLOB, score DOUBLE)")
        connection.executemany("INSERT INTO uploads VALUES (?, ?)", rows)
        connection.table("uploads").to_parquet(str(folder / "uploads.parquet"))
    (folder / "target.toml").write_text(
        f"""name = "null"
outputs = ["score"]
data = [{{ file = "uploads.parquet", expected = "score" }}]
endpoints = [{{ protocol = "multipart", url = "http://{server.address(HTTP)}/upload" }}]
"""
    )
    target = load_target(folder / "target.toml")
    with connect(target, "multipart") as client:
        request = client.prepare(DataFile(target.data_named(None)).sample(1, 0), "record")
    (folder / "upload.body").write_bytes(request.body)
    (folder / "upload.type").write_text(request.headers["content-type"])


def _tuned(server: NullServer, protocol: str) -> list[object]:
    _write_uploads(server)
    return harness("multipart", "--concurrency", IN_FLIGHT, "--warmup", 0, "--duration", _RUN_S)


def _locust(server: NullServer, protocol: str) -> list[object]:
    _write_uploads(server)
    seconds = 2 * _RUN_S  # its clock starts before its imports do
    return locust("locust_upload.py", f"http://{server.address(protocol)}", IN_FLIGHT, seconds)


def _k6(server: NullServer, protocol: str) -> list[object]:
    _write_uploads(server)
    return [
        *("k6", "run", "--no-usage-report", "--address=", "--quiet"),
        *("--vus", IN_FLIGHT, "--duration", f"{_RUN_S}s", "-e", f"ANSWER={ANSWER}"),
        *("-e", f"ADDRESS={server.address(protocol)}", "-e", f"FOLDER={server.folder}"),
        SCRIPTS / "k6_upload.js",
    ]


def run(rounds: int = ROUNDS) -> bool:
    ours = Tool("`harness load`", _tuned, "answer", Run.report)
    lineup = [ours, Tool("Locust `FastHttpUser`", _locust, "status"), Tool("k6", _k6, "answer")]
    # Round by round, so that a change in the machine's speed touches all alike.
    for tool in lineup * rounds:
        try:
            tool.costs_us.append(measure(tool, SMALL, HTTP))
        except Failed as error:
            raise Failed(f"{tool.name}: {error}") from None
    rows, all_met = [], True
    for tool in lineup:
        ratio, verdict = statistics.median(tool.costs_us) / statistics.median(ours.costs_us), ""
        if tool is not ours:
            all_met &= (met := ratio >= _LEAST_RATIO)
            verdict = judged(f"at least {_LEAST_RATIO}x", met)
        costs = median_and_range(tool.costs_us, 1)
        rows.append([tool.name, tool.checks, *costs, f"{ratio:.2f}x", verdict])
    heads = ["Generator", "Checks", "µs a request", "Range", "Against ours", "Target"]
    print_table("CPU per request, for a 100 KB multipart upload", heads, rows)
    return all_met


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load.upload", description=__doc__)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    rounds = parser.parse_args().rounds
    os.environ["PATH"] += ":/usr/sbin"  # where Debian keeps nginx
    print(describe_machine(), flush=True)
    try:
        return int(not run(rounds))
    except Failed as error:
        print(f"\n**The upload was not measured:** {error}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
