"""Coverage-guided fuzzing of the parsers that read a server's bytes. See CONTRIBUTING.md."""
