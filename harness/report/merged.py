"""A report of any kind in the terminal, with the parts that it was merged from."""

from importlib import import_module

from rich.console import Console

from harness.report.formats.terminal import print_parts, print_verdict
from harness.results.base import Report
from harness.results.merged import members


def print_report(report: Report, out: Console) -> None:
    print_parts(report, out)
    for member in members(report):
        import_module(f"harness.report.{member.kind}").print_report(member, out)
    if report.kind == "merged":
        out.print()
        print_verdict(report, out)
