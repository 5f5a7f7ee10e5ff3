"""Pairs of models: a sound one, and one with a conversion, a planted fault or only noise."""
# mypy: disable-error-code="import-not-found, import-untyped"

import math
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from benchmarks.explore import models
from benchmarks.explore.models import Model, Row, embedder, tokenizer, with_onnx


class Invalid(Exception):
    """The server refuses the request with 422."""


class Scenario(NamedTuple):
    name: str
    group: str
    rows: list[Row]
    old: Model
    new: Model
    is_alone: bool = False
    """Whether NEW is explored by itself."""
    atol: float | None = 1e-4


def each(model: Model, change: Callable[[Row], Row]) -> Model:
    """The model behind a step that prepares each row."""
    return lambda rows: model([row | change(row) for row in rows])


def then(model: Model, rule: Callable[[Row, Any], Any]) -> Model:
    """The model before a rule that adjusts each answer."""
    return lambda rows: list(map(rule, rows, model(rows)))


LOANS, TEXTS = models.loans(300, seed=2), models.sentences()
ON_LOANS = models.loan_training(), models.loan_features
CANCER, CANCER_ROWS = models.bundled("breast_cancer")
WINE, WINE_ROWS = models.bundled("wine")
DIGITS, DIGIT_ROWS = models.bundled("digits")
IMAGES = [{"pixels": list(row.values())} for row in DIGIT_ROWS[:300]]


def scaled(model: Any) -> Any:
    return make_pipeline(StandardScaler(), model)


def forest() -> Any:
    return RandomForestClassifier(30, random_state=0)


def light() -> Any:
    return LGBMClassifier(n_estimators=40, n_jobs=1, verbose=-1)


def pixels(rows: list[Row]) -> Any:
    return np.array([row["pixels"] for row in rows], float)


LOGISTIC = with_onnx(scaled(LogisticRegression()), *ON_LOANS)
NETWORK = MLPClassifier((32,), max_iter=400, random_state=0).fit(*DIGITS)
RISK = then(LOGISTIC[0], lambda row, scores: scores[1])
MINILM = embedder(tokenizer())


def conversions() -> Iterator[Scenario]:
    """In ONNX a scaler works in float32, so a value at a threshold may go the other way."""
    boosted = GradientBoostingClassifier(n_estimators=30, random_state=0)
    for name, rows, pair in [
        (
            "Scaler and random forest",
            CANCER_ROWS,
            with_onnx(scaled(forest()), CANCER, models.values),
        ),
        (
            "Scaler and gradient boosting",
            WINE_ROWS,
            with_onnx(scaled(boosted), WINE, models.values),
        ),
        (
            "Scaler and tree",
            LOANS,
            with_onnx(scaled(DecisionTreeClassifier(random_state=0)), *ON_LOANS),
        ),
        ("Scaler and LightGBM", LOANS, with_onnx(scaled(light()), *ON_LOANS)),
    ]:
        yield Scenario(f"{name} to ONNX", "conversion", rows, *pair)
    for name, splitter in {
        "The tokenizer keeps accents": tokenizer(strip_accents=False),
        "The tokenizer joins Chinese characters": tokenizer(handle_chinese_chars=False),
        "The tokenizer cuts at 256 tokens, not 128": tokenizer(256),
    }.items():
        yield Scenario(name, "conversion", TEXTS, MINILM, embedder(splitter))


def differences() -> Iterator[Scenario]:
    def surcharge(applies: Callable[[Row], bool]) -> Model:
        return then(RISK, lambda row, risk: risk + 0.005 * applies(row))

    def changed(when: Callable[[Row], bool], **values: Any) -> tuple[Model, Model]:
        return RISK, each(RISK, lambda row: values if when(row) else {})

    def band(is_closed: bool) -> Model:
        edges = [31_250, 68_430, 117_900]
        return each(RISK, lambda r: {"income": 45e3 * np.digitize(r["income"], edges, is_closed)})

    for name, pair in {
        "`>` becomes `>=` for a small step on a slope": (
            surcharge(lambda row: row["amount"] > 1837.43),
            surcharge(lambda row: row["amount"] >= 1837.43),
        ),
        "A threshold moves by 5 cents, in one city": (
            surcharge(lambda row: row["city"] == "Cork" and row["savings"] > 912.61),
            surcharge(lambda row: row["city"] == "Cork" and row["savings"] > 912.66),
        ),
        "Bands close on the other side": (band(True), band(False)),
        "A tie between two columns goes the other way": (
            surcharge(lambda row: row["amount"] > row["savings"]),
            surcharge(lambda row: row["amount"] >= row["savings"]),
        ),
        "Halves round to even": (
            each(RISK, lambda row: {"amount": math.floor(row["amount"] / 10 + 0.5) * 10}),
            each(RISK, lambda row: {"amount": round(row["amount"] / 10) * 10}),
        ),
        "Two gaps together get another default": changed(
            lambda row: row["age"] is None and row["city"] is None, age=30
        ),
        "A rare city with a gap gets another default": changed(
            lambda row: row["age"] is None and row["city"] == "Nice", age=30
        ),
        "Zero counts as missing": changed(lambda row: not row["savings"], savings=1100),
        "99999 counts as missing": changed(lambda row: row["income"] == 99_999, income=60_000),
        "A leap day loses the age": changed(lambda row: row["day"] == "2024-02-29", age=None),
        "One arbitrary amount, with no jump beside it": changed(
            lambda row: row["amount"] == 3141.59, amount=314.16
        ),
    }.items():
        yield Scenario(name, "difference", LOANS, *pair)


def faults() -> Iterator[Scenario]:
    def digit_scores(rows: list[Row]) -> list[Any]:
        return list(NETWORK.predict_proba(pixels(rows)).tolist())

    def standardized(rows: list[Row]) -> list[Any]:
        answers, spreads = digit_scores(rows), pixels(rows).std(axis=1, keepdims=True)
        return list((answers * (spreads / spreads)).tolist())

    def mean_age(rows: list[Row]) -> list[Any]:
        ages = [row["age"] for row in rows if row["age"]] or [45]
        return RISK([row | {"age": row["age"] or np.mean(ages)} for row in rows])

    def of_tokens(rows: list[Row]) -> list[Any]:
        return models.embed([row["ids"] for row in rows])

    def checked(model: Model, step: Callable[[Row], object]) -> tuple[Model, Model]:
        """A step whose result is not used, such as logging, but which may raise."""
        return model, then(model, lambda row, answer: (step(row), answer)[1])

    splitter = tokenizer()
    tokens = [{"ids": list(splitter.encode(row["text"]).ids)} for row in TEXTS]
    with_log = then(RISK, lambda row, risk: risk + 0 * np.log(row["amount"]))
    planted: list[tuple[str, list[Row], tuple[Model, Model]]] = [
        ("The logarithm of zero gives NaN", LOANS, (RISK, with_log)),
        (
            "Equal columns divide by zero",
            LOANS,
            checked(RISK, lambda r: 1 / (r["amount"] - r["savings"])),
        ),
        ("Two gaps together raise", LOANS, checked(RISK, lambda r: r["age"] or r["city"][0])),
        ("A constant image gives NaN", IMAGES, (digit_scores, standardized)),
        ("A list of one token raises", tokens, checked(of_tokens, lambda r: r["ids"][1])),
        ("Blank text raises", TEXTS, checked(MINILM, lambda r: r["text"].split()[0])),
        (
            "Text beyond Latin-1 raises",
            TEXTS,
            checked(MINILM, lambda r: r["text"].encode("latin-1")),
        ),
        ("The text `null` raises", TEXTS, checked(MINILM, lambda r: 1 / (r["text"] != "null"))),
        ("Long text is not cut", TEXTS, (MINILM, embedder(tokenizer(None)))),
    ]
    yield from (Scenario(name, "fault", rows, *pair, True) for name, rows, pair in planted)
    unmasked = embedder(splitter, masks_padding=False)
    yield Scenario("Padding is not masked", "batching", TEXTS, MINILM, unmasked, True)
    yield Scenario("Gaps get the batch's mean", "batching", LOANS, RISK, mean_age, True)


def twins() -> Iterator[Scenario]:
    def strict(row: Row) -> Row:
        if row["amount"] <= 0 or (row["age"] is None and row["city"] is None):
            raise Invalid
        return {}

    x, y = ON_LOANS[0]
    centred = (x, 1000 * (y - y.mean()))
    boosted = XGBClassifier(n_estimators=30, max_depth=4, n_jobs=1)
    noisy = then(RISK, lambda row, risk: risk + random.gauss(0, 0.01))
    sampled = then(RISK, lambda row, risk: int(random.random() < risk))
    cornered = then(RISK, lambda row, risk: risk + (row["age"] is None) * random.random())
    rounded = [then(model, lambda row, scores: round(scores[1], 4)) for model in LOGISTIC]
    for name, rows, (old, new) in [
        ("Random forest to ONNX", CANCER_ROWS, with_onnx(forest(), CANCER, models.values)),
        ("XGBoost to ONNX", LOANS, with_onnx(boosted, *ON_LOANS)),
        ("Logistic labels to ONNX", LOANS, with_onnx(scaled(LogisticRegression()), *ON_LOANS, 0)),
        ("Rounded logistic scores to ONNX", LOANS, (rounded[0], rounded[1])),
        ("Ridge to ONNX, around zero", LOANS, with_onnx(Ridge(), centred, models.loan_features, 0)),
        ("Gaussian noise", LOANS, (noisy, noisy)),
        ("Sampled labels", LOANS, (sampled, sampled)),
        ("Noise in a few rows", LOANS, (cornered, cornered)),
    ]:
        yield Scenario(name, "twin", rows, old, new, atol=None)
    yield Scenario("Gaussian noise, by itself", "twin", LOANS, noisy, noisy, True, None)
    yield Scenario(
        "A strict server, by itself", "twin", LOANS, RISK, each(RISK, strict), True, None
    )


SCENARIOS = [*conversions(), *differences(), *faults(), *twins()]
