"""BERT and DistilBERT in NumPy, so that the example needs no deep-learning framework."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import BertWordPieceTokenizer

Floats = NDArray[np.float32]

_BERT_NAMES = {
    "distilbert.": "",
    "bert.": "",
    "transformer.": "encoder.",
    "q_lin": "self.query",
    "k_lin": "self.key",
    "v_lin": "self.value",
    "out_lin": "output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
}
"""DistilBERT has BERT's layers under other names."""


def _as_bfloat16(values: Floats) -> Floats:
    return ((values.view(np.uint32) + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32)


PRECISIONS: dict[str, Callable[[Floats], Floats]] = {
    "float32": lambda values: values,
    "float16": lambda values: values.astype(np.float16).astype(np.float32),
    "bfloat16": _as_bfloat16,
}


class Bert:
    """Weights and each layer's results are rounded to `precision`. Sums stay in float32, as they
    do on a GPU."""

    def __init__(self, repository: str, precision: str) -> None:
        def settings(name: str) -> dict[str, Any]:
            return dict(json.loads(Path(hf_hub_download(repository, name)).read_bytes()))

        config, self._round = settings("config.json"), PRECISIONS[precision]
        self.labels = {int(place): label for place, label in config["id2label"].items()}
        self._heads = config.get("n_heads") or config["num_attention_heads"]
        self._layers = config.get("n_layers") or config["num_hidden_layers"]
        self.tokenizer = BertWordPieceTokenizer(
            hf_hub_download(repository, "vocab.txt"),
            lowercase=settings("tokenizer_config.json")["do_lower_case"],
        )
        self.tokenizer.enable_truncation(512)
        self._weights: dict[str, Floats] = {}
        for name, weight in load_file(hf_hub_download(repository, "model.safetensors")).items():
            for theirs, ours in _BERT_NAMES.items():
                name = name.replace(theirs, ours)
            if weight.dtype == np.float32:
                self._weights[name] = self._round(weight)

    def dense(self, name: str, values: Floats) -> Floats:
        return self._round(
            values @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        )

    def encode(self, ids: list[int], type_ids: list[int]) -> Floats:
        """The last layer's state of each token of one text."""
        states = self._weights["embeddings.word_embeddings.weight"][ids]
        states += self._weights["embeddings.position_embeddings.weight"][: len(ids)]
        if (types := self._weights.get("embeddings.token_type_embeddings.weight")) is not None:
            states += types[type_ids]
        states = self._normalize("embeddings", states)
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            attended = self._attend(f"{layer}.attention.self", states)
            states = self._add(f"{layer}.attention.output", states, attended)
            wide = self._round(_gelu(self.dense(f"{layer}.intermediate.dense", states)))
            states = self._add(f"{layer}.output", states, wide)
        return states

    def _attend(self, name: str, states: Floats) -> Floats:
        query, key, value = (
            self.dense(f"{name}.{part}", states)
            .reshape(len(states), self._heads, -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        shares = self._round(softmax(query @ key.swapaxes(1, 2) / query.shape[2] ** 0.5))
        return self._round((shares @ value).swapaxes(0, 1).reshape(states.shape))

    def _add(self, name: str, states: Floats, update: Floats) -> Floats:
        return self._normalize(name, states + self.dense(f"{name}.dense", update))

    def _normalize(self, name: str, states: Floats) -> Floats:
        centred = states - states.mean(axis=1, keepdims=True)
        scaled = centred / np.sqrt(states.var(axis=1, keepdims=True) + 1e-12)
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return self._round(scaled * weight + bias)


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _gelu(values: Floats) -> Floats:
    """NumPy has no erf, so this is formula 7.1.26 of Abramowitz and Stegun, right to 1.5e-7."""
    size = np.abs(values) / 2**0.5
    t = 1 / (1 + 0.3275911 * size)
    series = 0.254829592 + t * (
        -0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))
    )
    erf = np.sign(values) * (1 - t * series * np.exp(-size * size))
    return np.asarray(values * (1 + erf) / 2)
