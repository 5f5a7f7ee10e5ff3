"""What a `dataframe` target offers beyond plain prediction."""

from typing import Annotated

from pydantic import AfterValidator

from harness.target.base import Section


def _from_the_root(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError('give a whole path on the endpoint\'s host, like "/predict"')
    return path


Route = Annotated[str, AfterValidator(_from_the_root)]


class DataFrame(Section):
    other_paths: tuple[Route, ...] = ()
    """More routes on the endpoint's host that must answer as its own does."""
    stream_path: Route | None = None
    """The route on the endpoint's host that answers in JSON lines."""
