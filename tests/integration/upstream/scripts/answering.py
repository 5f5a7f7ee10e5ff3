"""Runs in a server's environment, where the harness is not installed."""

import importlib
import os
import pickle
import sys


def descriptor_files(file):
    """A file descriptor and all that it imports, serialized, imports first."""
    imported = [inner for other in file.dependencies for inner in descriptor_files(other)]
    return list(dict.fromkeys([*imported, file.serialized_pb]))


def _answer(function, arguments):
    try:
        return function(*arguments)
    except Exception as error:  # fails the one case, not all of them
        return f"upstream raised {error!r}"


def main():
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # whatever a package prints stays out of the pickle
        script = importlib.import_module(sys.argv[1])
        questions = pickle.load(sys.stdin.buffer)
        found = {
            name: {case: _answer(getattr(script, name), given) for case, given in cases.items()}
            for name, cases in questions.items()
        }
        pickle.dump(found, answers)


if __name__ == "__main__":
    main()
