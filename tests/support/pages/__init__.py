"""The pages of docs/ that are generated. Write them again with: python -m tests.support.pages"""

from harness.suite.runner.catalog import all_checks
from harness.suite.runner.listing import as_markdown
from tests.support import ROOT
from tests.support.pages.commands import commands
from tests.support.pages.findings import findings
from tests.support.pages.keys import keys

__all__ = ["PAGES", "ROOT"]

PAGES = {
    "docs/reference/checks.md": lambda: as_markdown(all_checks()),
    "docs/reference/commands.md": commands,
    "docs/reference/target-keys.md": keys,
    "docs/explanation/findings.md": findings,
}
