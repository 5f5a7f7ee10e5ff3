"""Environments built by uv, from a folder of wheels or an index on loopback."""

import os
import platform
import shutil
import socket
import subprocess
import zipfile

import pytest

from harness.errors import HarnessError
from harness.reference import ensure_environment


@pytest.fixture
def pins(cache, tmp_path, monkeypatch):
    """Names one package, which only a folder of wheels offers."""
    for name in list(os.environ):
        if name.startswith(("UV_", "VIRTUAL_ENV", "CONDA")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with zipfile.ZipFile(tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny')")
        info = "tiny-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    settings = {"NO_CONFIG": 1, "NO_CACHE": 1, "HTTP_RETRIES": 0, "PYTHON_DOWNLOADS": "never"}
    for name, value in settings.items():
        monkeypatch.setenv(f"UV_{name}", str(value))
    file = tmp_path / "pins.txt"
    file.write_text(f"--no-index\n--find-links {tmp_path.as_uri()}\ntiny==1.0\n")
    return file


def imports_tiny(python):
    return subprocess.check_output([python, "-c", "import tiny"], text=True) == "tiny\n"


def test_an_environment_is_built_once_and_again_when_damaged(pins, capsys):
    python = ensure_environment(pins)
    assert imports_tiny(python)
    assert "Building the pins environment (first use only)" in capsys.readouterr().err
    assert ensure_environment(pins) == python
    assert capsys.readouterr().err == ""

    shutil.rmtree(next(python.parents[1].glob("lib/*/site-packages")))
    assert imports_tiny(ensure_environment(pins))
    python.unlink()
    assert imports_tiny(ensure_environment(pins))


def test_other_pins_get_another_environment(pins):
    first = ensure_environment(pins)
    pins.write_text(pins.read_text().replace("==1.0", "==1.0.0"))
    assert ensure_environment(pins) != first


def test_an_unreachable_index_says_what_to_do(pins, monkeypatch):
    pins.write_text("tiny==1.0\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{closed.getsockname()[1]}/simple")
        with pytest.raises(HarnessError, match=r"index cannot be reached.*UV_DEFAULT_INDEX"):
            ensure_environment(pins)


def test_a_missing_package_is_named(pins):
    pins.write_text(pins.read_text().replace("==1.0", "==2.0"))
    with pytest.raises(HarnessError, match=r"(?s)A pinned package is not available.*tiny==2\.0"):
        ensure_environment(pins)


def test_a_python_that_is_too_new_says_what_to_do(pins, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "python_version_tuple", lambda: ("3", "13", "0"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path / "none"))
    with pytest.raises(HarnessError, match=r"need Python 3\.11 or 3\.12\. Put one on PATH"):
        ensure_environment(pins)
