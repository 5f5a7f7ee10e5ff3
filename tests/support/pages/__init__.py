"""The pages of docs/ that are generated. Write them again with: python -m tests.support.pages"""

from harness.suite.runner.catalog import all_checks
from harness.suite.runner.listing import as_markdown
from tests.support import ROOT
from tests.support.pages.findings import findings

__all__ = ["PAGES", "ROOT"]

PAGES = {"docs/checks.md": lambda: as_markdown(all_checks()), "docs/findings.md": findings}
