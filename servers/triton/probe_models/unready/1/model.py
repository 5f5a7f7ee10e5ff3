"""The `v2-unready` probe. Triton keeps a model that failed to load, as UNAVAILABLE."""


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        raise RuntimeError("this probe never becomes ready")

    def execute(self, requests: list[object]) -> list[object]:
        raise NotImplementedError
