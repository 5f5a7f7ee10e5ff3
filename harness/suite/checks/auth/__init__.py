"""Checks that an ingress enforces the credentials that a target declares."""
