"""The protocols whose requests and replies are plain JSON."""
