"""The first step of a run: choosing its rows and encoding its requests."""
