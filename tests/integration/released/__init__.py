"""What commit ebc109e offered to programs, and the files that users stored with it.

Never regenerate anything here. These files prove that later releases still open them.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
RECORDING = FOLDER / "recording.parquet"
REPORTS = FOLDER / "reports"
