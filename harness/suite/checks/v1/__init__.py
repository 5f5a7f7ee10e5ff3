"""Checks of KServe's V1 protocol and TensorFlow Serving's REST API."""
