from tests.unit.diff.conftest import no_pauses, serve

__all__ = ["no_pauses", "serve"]
