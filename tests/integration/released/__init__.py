"""What the manual offers to programs, and files that users stored with earlier releases.

Never regenerate these files. They prove that later releases still open them. Commit ebc109e
wrote them, except for those in a folder that is named after another commit.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
RECORDING = FOLDER / "recording.parquet"
REPORTS = FOLDER / "reports"
