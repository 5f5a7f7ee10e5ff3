import numpy as np
from hdrh.histogram import HdrHistogram

from harness.load.figures.histogram import Histogram


def test_a_batch_is_counted_as_the_library_counts_each_value():
    micros = np.rint(2 ** np.random.default_rng(0).uniform(0, 37, 2000)).tolist()
    micros += [0, 1023, 1024, 2047, 2048, 2049, 4096, 2**37]
    ours, theirs = Histogram(), HdrHistogram(1, 2**37, 3)
    for part in (micros[:700], [], micros[700:]):
        ours = Histogram(ours.encoded()) if part else ours
        ours.record(np.array(part) / 1e6)
    for value in micros:
        assert theirs.record_value(int(value))
    assert ours.encoded() == theirs.encode().decode()
