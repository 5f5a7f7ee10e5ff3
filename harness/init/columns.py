"""The `[[data]]` for a user's own file: which columns are inputs, and which are not."""

from collections.abc import Sequence

from harness.clients.discovery import Feature
from harness.data import DataFile
from harness.init.address import Keys
from harness.rows import find_name
from harness.target import validated
from harness.target.data import Data


def describe_columns(given: Keys, features: Sequence[Feature]) -> Keys:
    """`given` holds the file and whatever the user said of it."""
    file = DataFile(validated(Data, given))
    if file.recording:
        return given
    table, free = dict(given), list(file.roles.inputs)
    taken = {feature.name: find_name(feature.name, free) for feature in features}
    for key in ("expected", "label"):
        name = find_name(key, free)
        if name and key not in table and name not in taken.values():
            table[key] = name
            free.remove(name)
    if features and None not in taken.values() and list(taken) != free:
        table["columns"] = list(taken)
    first = next(file.table.chunks(1))
    text = [
        name
        for feature in features
        if feature.datatype == "BYTES"
        and (name := taken[feature.name])
        and first[name].dtype != object
    ]
    return table | ({"text": text} if text else {})
