"""The system's Chromium, headless and cut off from all but loopback.

`python -m tests.support.chromium REPORT_HTML PNG` takes the README's picture.
"""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright  # only the browser tier installs it

    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "no Chromium on PATH; install it, as with `apt-get install chromium`"
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*offline, "--disable-gpu"])


if __name__ == "__main__":
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1240, "height": 1000})
        page.goto(Path(sys.argv[1]).absolute().as_uri(), wait_until="networkidle")
        page.screenshot(path=sys.argv[2])
