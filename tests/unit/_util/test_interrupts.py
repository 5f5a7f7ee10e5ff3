"""Ctrl-C prints no traceback. A `sitecustomize` sends it at an exact moment."""

import os

import pytest

from tests.support.command import harness_process
from tests.support.fakes import fake_server

_SITE = """
import os, signal, sys

signal.signal(signal.SIGINT, signal.default_int_handler)

def press():
    os.killpg(0, signal.SIGINT)
    sum(range(10_000))

def fail_otherwise():
    try:
        press()
    except KeyboardInterrupt:
        raise ImportError("as an extension module does") from None

class Dropped:
    def __del__(self):
        press()

def in_a_finalizer():
    import time
    Dropped()
    time.sleep(60)

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            {action}()

if {module!r}:
    sys.meta_path.insert(0, Finder())
elif "harness.suite.runner" in sys.orig_argv:
    press()
"""


def interrupted(folder, module, action, *words):
    (folder / "sitecustomize.py").write_text(_SITE.format(module=module, action=action))
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return harness_process(*words, env=environment, cwd=folder, start_new_session=True, timeout=50)


@pytest.mark.parametrize(
    ("module", "action"),
    [
        ("harness._util.interrupts", "press"),
        ("typer", "press"),
        ("typer", "in_a_finalizer"),
        ("numpy", "press"),
        ("numpy", "fail_otherwise"),
    ],
)
def test_during_an_import_it_prints_one_line(tmp_path, module, action):
    ended = interrupted(tmp_path, module, action, "checks")
    assert (ended.code, ended.text.strip()) == (130, "interrupted")


def test_while_python_itself_starts_in_the_pytest_process(tmp_path):
    with fake_server(tmp_path, protocols=["v2-rest"]) as fake:
        ended = interrupted(tmp_path, "", "press", "conformance", fake.file)
    assert ended.code == 2
    assert "interrupted" in ended.text
    assert "Traceback" not in ended.text
