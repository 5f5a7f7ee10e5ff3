"""Serves MiniLM and its quantized copy from one MLServer: python serve.py FOLDER

Writes the models and sentences.txt into the folder, and runs until Ctrl-C.
"""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.reference import ensure_environment

sys.path.append(str(Path(__file__).absolute().parents[1]))
from local_mlserver import mlserver

HERE = Path(__file__).absolute().parent
FILES = {"full": "model.onnx", "quantized": "model_quantized.onnx"}


@contextmanager
def both_models(folder: Path) -> Iterator[str]:
    """Yields the server's REST address."""
    folder = folder.absolute()
    python = ensure_environment(HERE / "minilm.txt", precompile=False)
    subprocess.run([python, HERE / "download.py", folder / "minilm"], check=True)
    shutil.copy(HERE / "sentences.txt", folder)
    for name, file in FILES.items():
        settings = {
            "name": name,
            "implementation": "embedder.Embedder",
            "parameters": {"uri": str(folder / "minilm" / "onnx" / file)},
            "inputs": [{"name": "text", "datatype": "BYTES", "shape": [-1, 1]}],
            "outputs": [{"name": "embedding", "datatype": "FP32", "shape": [-1, 384]}],
        }
        (model := folder / "models" / name).mkdir(parents=True, exist_ok=True)
        (model / "model-settings.json").write_text(json.dumps(settings), encoding="utf-8")
    log = folder / "mlserver.log"
    with mlserver(python, folder / "models", log, {"PYTHONPATH": str(HERE)}) as (rest, _):
        yield rest


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt), both_models(Path(sys.argv[1])) as url:
        print(f"Ready. In {sys.argv[1]}, run:")
        for name in FILES:
            print(f"  harness init {url} --model {name} --data sentences.txt --out {name}.toml")
        print("  harness diff full.toml quantized.toml --min-cosine 0.95", flush=True)
        while True:
            time.sleep(60)
