"""Files appear whole or not at all."""

import pytest

from harness._util.atomic import replacing
from harness.errors import HarnessError


def test_an_interrupted_write_leaves_only_the_earlier_file(tmp_path):
    path = tmp_path / "file"
    with replacing(path) as draft:
        draft.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_folder_that_cannot_be_written_is_explained(tmp_path):
    path = tmp_path / "absent" / "file"
    with pytest.raises(HarnessError, match="cannot write"), replacing(path) as draft:
        draft.write_text("")
