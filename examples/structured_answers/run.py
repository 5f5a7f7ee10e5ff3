"""Compares three real models with copies of themselves, as a new user would: python run.py FOLDER

For each copy it runs `init` and `diff`, sets what `diff` advises, and runs `diff` again. It exits
with 1 unless every copy in lower precision then passes, and every faulty one still fails.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness._util.polling import wait_until
from harness.reference import ensure_environment, ports
from harness.reference.process import Supervised, log_tail
from harness.reference.server import START_TIMEOUT_S

HERE = Path(__file__).absolute().parent
DATA = {
    "sentiment": ["--data", "texts.txt", "--lines", "text"],
    "entities": ["--data", "texts.txt", "--lines", "text"],
    "rerank": ["--data", "searches.jsonl"],
}
WANTED = {"float16": "pass", "bfloat16": "pass", "faulty": "fail"}
ADVICE = re.compile(r"set (\w+ = \S+) in (\[\S+\])")


@contextmanager
def app(log: Path) -> Iterator[str]:
    """Yields the address of one process that serves every copy."""
    python = ensure_environment(HERE / "pipelines.txt", precompile=False)
    settings = {
        "HOME": str(Path.home()),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TOKENIZERS_PARALLELISM": "false",
    }
    with ExitStack() as stack:
        port = ports.reserve(stack)
        command = [str(python), "-B", "-m", "uvicorn", "app:app", f"--app-dir={HERE}"]
        command += ["--host=127.0.0.1", f"--port={port}", "--no-access-log"]
        server = stack.enter_context(Supervised(command, os.environ | settings, log))
        # It listens once it has downloaded and loaded the models.
        address, seconds = ("127.0.0.1", port), 10 * START_TIMEOUT_S
        wait_until(lambda: server.poll() is not None or address in server.listeners(), seconds, 1)
        if address not in server.listeners():
            sys.exit(f"The app did not start\n{log_tail(log)}")
        yield f"http://127.0.0.1:{port}"


def harness(*arguments: str) -> None:
    print("\n$ harness", *arguments, flush=True)
    if subprocess.run([sys.executable, "-m", "harness", *arguments]).returncode not in (0, 1):
        sys.exit("That command gave no verdict.")


def diff(old: str, new: str) -> tuple[str, int, list[tuple[str, str]]]:
    """The verdict, the number of differing rows, and each advised setting with its table."""
    harness("diff", f"{old}.toml", f"{new}.toml", "--report", new)
    report = json.loads(Path(new, "report.json").read_bytes())
    return report["verdict"], report["differing"], ADVICE.findall("\n".join(report["causes"]))


def main(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    for name in ("texts.txt", "searches.jsonl"):
        shutil.copy(HERE / name, name)
    lines = ["Model | Copy | Rows that differ | Advice | Then", "--- | --- | --: | --- | ---"]
    is_right = True
    with app(Path("app.log").absolute()) as url:
        for task, data in DATA.items():
            for variant in ("float32", *WANTED):
                out = f"{task}-{variant}.toml"
                harness("init", f"{url}/{variant}/{task}", *data, "--out", out, "--force")
            for variant, wanted in WANTED.items():
                old, new = f"{task}-float32", f"{task}-{variant}"
                before, differing, advice = diff(old, new)
                with Path(f"{new}.toml").open("a", encoding="utf-8") as file:
                    file.writelines(f"\n{table}\n{setting}\n" for setting, table in advice)
                after, left, _ = diff(old, new) if advice else (before, differing, [])
                is_right &= (before, after) == ("fail", wanted)
                settings = ", ".join(f"`{setting}`" for setting, _ in advice) or "none"
                outcome = f"{after}, with {left} rows" if left else after
                lines.append(f"{task} | {variant} | {differing} | {settings} | {outcome}")
    print("", *(f"| {line} |" for line in lines), sep="\n")
    print("\nAll verdicts are right." if is_right else "\nSome verdicts are wrong.")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
