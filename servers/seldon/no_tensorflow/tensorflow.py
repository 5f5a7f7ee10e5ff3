"""On PYTHONPATH, makes the wrapper run as it does where TensorFlow is not installed.

Only tftensor payloads need TensorFlow, and importing it takes most of the start-up time.
"""

raise ImportError("this process runs without TensorFlow")
