"""python -m fuzz TARGET [libFuzzer options]"""

import sys
import tempfile
from pathlib import Path

import atheris  # type: ignore[import-not-found, import-untyped, unused-ignore]

with atheris.instrument_imports(include=["harness", "fuzz"]):
    from fuzz.targets import TARGETS

_BOUNDS = ["-max_total_time=60", "-max_len=2048", "-timeout=10", "-rss_limit_mb=1024"]


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: {__doc__}\ntargets: {', '.join(TARGETS)}")
    name, *options = sys.argv[1:]
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    for number, seed in enumerate(TARGETS[name].seeds):
        (folder / f"seed-{number}").write_bytes(seed)
    arguments = [sys.argv[0], *_BOUNDS, f"-artifact_prefix={folder}/", *options, str(folder)]
    atheris.Setup(arguments, TARGETS[name].run)
    atheris.Fuzz()


main()
