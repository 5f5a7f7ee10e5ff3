"""A report as one HTML file that opens offline."""

import base64
import hashlib
import re
from importlib.resources import files

import jinja2

from harness.report.layouts import layouts_of
from harness.report.layouts.blocks import Chart, Reference, toned
from harness.results.base import Report

# A source is words, an address, or words and then an address.
_LINKED = re.compile(r"(?:(?P<words>.+?):? )?(?P<url>https?://\S+)")


def html_page(report: Report) -> str:
    layouts = layouts_of(report)
    scripts = [_asset("page.js")]
    if any(isinstance(block, Chart) for layout in layouts for block in layout.blocks):
        plotly = (files("plotly") / "package_data/plotly.min.js").read_text("utf-8")
        scripts += [plotly, _asset("charts.js")]
    jinja = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    jinja.tests["reference"] = lambda cell: isinstance(cell, Reference)
    jinja.filters["linked"] = _LINKED.fullmatch
    return jinja.from_string(_asset("page.html")).render(
        report=report,
        verdict=toned(report.verdict),
        layouts=layouts,
        style=_asset("page.css"),
        scripts=scripts,
        policy=_policy(scripts),
    )


def _asset(name: str) -> str:
    return (files("harness.report.formats") / "assets" / name).read_text("utf-8")


def _policy(scripts: list[str]) -> str:
    """A Content-Security-Policy that forbids every request, and every script but these."""
    digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"
