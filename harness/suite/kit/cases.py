"""Common values for a check's `cases=`."""

from harness.target import Endpoint, Target


def each_data(target: Target, endpoint: Endpoint) -> list[str]:
    """The name of each `[[data]]`."""
    return [data.name for data in target.data] or [""]


def each_encoding(target: Target, endpoint: Endpoint) -> tuple[str, ...]:
    return endpoint.encodings
