"""Small helpers that know nothing about model servers."""
