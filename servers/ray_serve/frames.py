"""DataFrame JSON, in any of pandas' five orients, as labelled rows of named columns."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from taxi_features import BadInput, Columns


@dataclass(frozen=True)
class Frame:
    labels: list[str]
    columns: Columns


def parse_json(text: bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{what} is not JSON: {error}") from None


def read_frame(body: bytes, known_columns: Collection[str]) -> Frame:
    """`dict` and `index` are both objects of objects, so only the names tell them apart."""
    document = parse_json(body, "the body")
    if isinstance(document, list):
        return _from_records(_numbered(len(document)), document)
    if not isinstance(document, dict):
        raise BadInput("the body must be what DataFrame.to_dict() gives")
    if {"columns", "data"} <= document.keys():
        return _from_split(document)
    if document.keys().isdisjoint(known_columns):
        return _from_records(list(document), list(document.values()))
    first = next(iter(document.values()))
    if _all_are(list, document.values()):
        if any(len(cells) != len(first) for cells in document.values()):
            raise BadInput("the columns differ in length")
        return Frame(_numbered(len(first)), document)
    if not _all_are(dict, document.values()):
        raise BadInput("each column must be a list, or an object from row label to value")
    if any(cells.keys() != first.keys() for cells in document.values()):
        raise BadInput("the columns have different row labels")
    columns = {name: [cells[label] for label in first] for name, cells in document.items()}
    return Frame(list(first), columns)


def _from_records(labels: list[str], records: list[Any]) -> Frame:
    if not _all_are(dict, records):
        raise BadInput("the body has neither the model's columns nor an object for each row")
    names = records[0].keys() if records else ()
    if any(record.keys() != names for record in records):
        raise BadInput("the rows have different columns")
    return Frame(labels, {name: [record[name] for record in records] for name in names})


def _from_split(document: dict[str, Any]) -> Frame:
    names, rows = document["columns"], document["data"]
    if not (_all_are(list, [names, rows]) and _all_are(str, names) and _all_are(list, rows)):
        raise BadInput("`columns` must be a list of names, and `data` a list of rows")
    if len(set(names)) != len(names):
        raise BadInput("a column is named twice")
    if any(len(row) != len(names) for row in rows):
        raise BadInput("each row of `data` needs one value for each of `columns`")
    labels = document.get("index", _numbered(len(rows)))
    if not isinstance(labels, list) or not len(rows) == len(labels) == len(set(map(str, labels))):
        raise BadInput("`index` needs a different label for each row of `data`")
    columns = {name: [row[place] for row in rows] for place, name in enumerate(names)}
    return Frame(list(map(str, labels)), columns)


def _numbered(count: int) -> list[str]:
    return [str(row) for row in range(count)]


def _all_are(kind: type, values: Collection[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)
