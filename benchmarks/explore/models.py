"""The rows and the trained models. This runs in the environment of requirements.txt."""
# mypy: disable-error-code="import-not-found, import-untyped"

import json
import random
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
from huggingface_hub import hf_hub_download
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn import datasets
from tokenizers import Tokenizer
from xgboost import XGBClassifier

Row = dict[str, Any]
Model = Callable[[list[Row]], list[Any]]
CITIES = {"Oslo": 30, "Lima": 30, "Pune": 25, "Cork": 14, "Nice": 1}
SENTENCES = Path(__file__).parents[2] / "examples/quantized_embeddings/sentences.txt"
MINILM = "Xenova/all-MiniLM-L6-v2"

skl2onnx.update_registered_converter(
    LGBMClassifier,
    "LightGbmLGBMClassifier",
    calculate_linear_classifier_output_shapes,
    convert_lightgbm,
    options={"nocl": [True, False], "zipmap": [True, False, "columns"]},
)


def loans(count: int, seed: int) -> list[Row]:
    """Made-up applications. Some lack an age and some a city, but none lacks both."""
    rng = random.Random(seed)
    days = (date(2023, 1, 1) + timedelta(rng.randrange(730)) for _ in range(count))
    return [
        {
            "amount": round(rng.uniform(20, 5000), 2),
            "savings": round(rng.lognormvariate(7, 1), 2),
            "income": rng.randrange(12_000, 180_000),
            "age": None if n % 25 == 3 else rng.randrange(18, 85),
            "city": None if n % 25 == 9 else rng.choices([*CITIES], [*CITIES.values()])[0],
            "day": day.isoformat(),
        }
        for n, day in enumerate(days)
    ]


def loan_features(rows: list[Row]) -> Any:
    return np.array(
        [
            [row["amount"], row["savings"], row["income"], row["age"] or 45]
            + [row["city"] == city for city in CITIES]
            for row in rows
        ],
        float,
    )


def loan_training() -> tuple[Any, Any]:
    x = loan_features(loans(2000, seed=1))
    risk = x[:, 0] / 900 - x[:, 1] / 1500 - x[:, 2] / 60_000 - (x[:, 3] - 45) / 30 + x[:, 5]
    return x, (risk + np.random.default_rng(0).logistic(size=len(x)) > 0).astype(int)


def bundled(name: str) -> tuple[tuple[Any, Any], list[Row]]:
    """One of scikit-learn's data sets: half to train on, and half as rows."""
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return (x[::2], y[::2]), [{f"x{n}": v for n, v in enumerate(row)} for row in x[1::2].tolist()]


def values(rows: list[Row]) -> Any:
    return np.array([list(row.values()) for row in rows], float)


def session(model: bytes | str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options)


def with_onnx(
    model: Any, training: tuple[Any, Any], features: Callable[[list[Row]], Any], output: int = -1
) -> tuple[Model, Model]:
    """The trained model and its ONNX copy. `output` is 0 for labels or values, else scores."""
    x, y = training
    model.fit(x, y)
    types = [("x", FloatTensorType([None, x.shape[1]]))]
    if isinstance(model, XGBClassifier):
        graph = onnxmltools.convert_xgboost(model, initial_types=types)
    else:
        options = {"zipmap": False} if hasattr(model, "predict_proba") else None
        graph = skl2onnx.to_onnx(
            model, x[:1].astype(np.float32), options=options, target_opset={"": 17, "ai.onnx.ml": 3}
        )
    copy, predict = (
        session(graph.SerializeToString()),
        model.predict_proba if output else model.predict,
    )

    def converted(rows: list[Row]) -> list[Any]:
        answers = copy.run(None, {copy.get_inputs()[0].name: features(rows).astype(np.float32)})
        return list((answers[output] if output else answers[output].ravel()).tolist())

    return lambda rows: predict(features(rows)).tolist(), converted


def sentences() -> list[Row]:
    return [{"text": line} for line in SENTENCES.read_text("utf-8").splitlines() if line.isascii()]


@cache
def _minilm() -> Any:
    return session(hf_hub_download(MINILM, "onnx/model.onnx"))


def tokenizer(most_tokens: int | None = 128, **normalizer: bool) -> Any:
    document = json.loads(Path(hf_hub_download(MINILM, "tokenizer.json")).read_text("utf-8"))
    document["normalizer"] |= normalizer
    document["padding"] = document["truncation"] = None
    loaded = Tokenizer.from_str(json.dumps(document))
    if most_tokens:
        loaded.enable_truncation(most_tokens)
    return loaded


def embed(lists: list[list[int]], *, masks_padding: bool = True) -> list[Any]:
    """The first 16 numbers of MiniLM's embedding of each list of tokens."""
    longest, vectors = max(map(len, lists)), []
    for tokens in lists:
        ids = np.array([tokens + [0] * (0 if masks_padding else longest - len(tokens))])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        vector = _minilm().run(None, feed)[0][0].mean(axis=0)
        vectors.append((vector / np.linalg.norm(vector))[:16].tolist())
    return vectors


def embedder(splitter: Any, *, masks_padding: bool = True) -> Model:
    return lambda rows: embed(
        [list(splitter.encode(row["text"]).ids) for row in rows], masks_padding=masks_padding
    )
