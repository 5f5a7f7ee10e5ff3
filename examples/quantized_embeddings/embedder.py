"""An MLServer runtime that embeds text with one ONNX file of MiniLM."""

from pathlib import Path

import numpy as np
import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceRequest, InferenceResponse
from numpy.typing import NDArray
from tokenizers import Tokenizer


class Embedder(MLModel):
    async def load(self) -> bool:
        file = Path(self.settings.parameters.uri)
        self._tokenizer = Tokenizer.from_file(str(file.parent.with_name("tokenizer.json")))
        self._tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(file, options)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        # The quantized model takes its scales from the whole batch. Texts go through it one at a
        # time, so that an answer does not depend on the other rows of its request.
        vectors = [self._embed(text) for text in StringCodec.decode_input(payload.inputs[0])]
        output = NumpyCodec.encode_output("embedding", np.array(vectors))
        return InferenceResponse(model_name=self.name, outputs=[output])

    def _embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text).ids])
        masks = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: NDArray[np.float32] = self._session.run(None, {"input_ids": ids} | masks)[0][0].mean(
            0
        )
        return mean / np.linalg.norm(mean)
