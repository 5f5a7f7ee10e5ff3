"""Checks of V2 streams, in the dialect that the target declares."""
