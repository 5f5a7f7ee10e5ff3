"""The model for Seldon. Like Seldon's own scikit-learn server, it answers with probabilities."""

import os
from typing import Any

import joblib


class Iris:
    def load(self) -> None:
        self._model = joblib.load(os.environ["IRIS_MODEL"])

    def predict(self, features: Any, names: Any = None) -> Any:
        return self._model.predict_proba(features)
