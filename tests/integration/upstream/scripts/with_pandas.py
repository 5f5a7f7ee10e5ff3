"""What a DataFrame app does with a request's bytes, and with its frame of answers."""

import json

import pandas as pd


def read(orient, body):
    document = json.loads(body)
    if orient == "split":
        frame = pd.DataFrame(**document)
    elif orient == "index":
        frame = pd.DataFrame.from_dict(document, orient="index")
    else:
        frame = pd.DataFrame(document)
    return frame.to_dict("list")


def write(orient, columns, order):
    """The rows go out in `order`, under their own labels."""
    return json.dumps(pd.DataFrame(columns).iloc[order].to_dict(orient)).encode()
