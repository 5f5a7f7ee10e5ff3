import pytest

from harness.clients import Client
from harness.suite.dataframe.contract import Frames, as_frame_client
from harness.suite.kit.session import Bench


@pytest.fixture
def frames(harness_bench: Bench, harness_client: Client) -> Frames:
    return Frames(harness_bench, as_frame_client(harness_client))
