"""The taxi model as an MLflow Python function. model/MLmodel names this module."""

import numpy as np
import pandas as pd
from taxi_predictor import Predictor


class Taxi:
    def __init__(self) -> None:
        self._predictor = Predictor()

    def predict(self, frame: pd.DataFrame, params: object = None) -> pd.DataFrame:
        columns = {str(name): column.tolist() for name, column in frame.items()}
        probabilities = self._predictor.predict_columns(columns).ravel()
        labels = (probabilities > 0.5).astype(np.int64)
        return pd.DataFrame({"predict_proba": probabilities, "predict": labels})


def _load_pyfunc(path: str) -> Taxi:
    return Taxi()
