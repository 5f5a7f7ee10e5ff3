"""The pins resolve for macOS on Arm. This is a dry run: nothing is installed or started."""

import os
import re
import subprocess
import sys

import pytest
import uv

from harness.reference import default_server_names, shipped

pytestmark = pytest.mark.reference


@pytest.mark.parametrize("folder", ["taxi", *default_server_names(), "kserve", "mlflow"])
def test_the_pins_are_all_that_macos_on_arm_needs(folder, tmp_path):
    pins = shipped("servers") / folder / "requirements.txt"
    command = [uv.find_uv_bin(), "pip", "install", "--dry-run", "--color=never", "-r", pins.name]
    command += [f"--python={sys.executable}", f"--target={tmp_path}", "--python-version=3.11"]
    command += ["--python-platform=aarch64-apple-darwin"]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"}
    run = subprocess.run(command, cwd=pins.parent, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    # Environments are built with --no-deps, so a dependency that is not pinned would be missing.
    needed = set(re.findall(r"^ \+ (\S+)", run.stderr, re.MULTILINE))
    assert needed and needed <= set(pins.read_text().split())
