"""Ray Serve writes spans to files, unless it is given span processors such as this one."""

from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def processors() -> list[Any]:
    """Both parts take their settings from the standard OTEL_* variables."""
    return [BatchSpanProcessor(OTLPSpanExporter())]
