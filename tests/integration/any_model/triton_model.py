"""The model.py of every model in test_triton.py. It runs inside Triton's Python backend."""

import zlib

import numpy as np
import triton_python_backend_utils as triton


def unbatched(x):
    return [x.reshape(2, 2).sum(axis=1)]


def tokens(input_ids, attention_mask, bias=0):
    return [input_ids * attention_mask * 2 + bias]


def detector(image):
    """A box around each bright pixel, and its brightness."""
    found = np.argwhere(image > 0.5)
    return [np.c_[found, found + 1].astype("f4"), image[image > 0.5]]


def half(x):
    return [x * np.float16(2)]


def pictures(image):
    return [np.array([[zlib.crc32(content)] for content in image[:, 0]], "i8")]


class TritonPythonModel:
    def initialize(self, args):
        self.function = globals()[args["model_name"]]

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        arrays = self.function(**{each.name(): each.as_numpy() for each in request.inputs()})
        tensors = [triton.Tensor(*pair) for pair in zip(["y", "scores"], arrays, strict=False)]
        return triton.InferenceResponse(tensors)
