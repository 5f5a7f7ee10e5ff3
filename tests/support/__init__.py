"""What tests share: fake servers, an ingress, and the one way to run the command."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
