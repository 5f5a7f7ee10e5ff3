"""A mistake in a target file names its key and suggests the fix."""

import codecs
import re

import pytest

from harness.errors import TargetError
from harness.target import load_target

TOP = 'name = "risk"\nmodel = "risk"\n'
ENDPOINT = '[[endpoints]]\nprotocol = "v2-rest"\nurl = "http://127.0.0.1:8080"\n'
DATA = '[[data]]\nfile = "rows.csv"\n'
GOOD = TOP + ENDPOINT + DATA
SECRET = "sk-live-4f9a.77"


def load(folder, text):
    (folder / "t.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_target(folder / "t.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD.replace("model", "modle"), "unknown key 'modle'; did you mean 'model'?"),
        (GOOD + 'expect = "y"', "data[1]: unknown key 'expect'; did you mean 'expected'?"),
        (GOOD + "max_batch = 8", "'max_batch'; it belongs at the top, above the first table"),
        ("rtol = 0.1\n" + GOOD, "'rtol'; it belongs under [tolerance]"),
        (TOP + ENDPOINT + 'bearer_env = "T"', "it belongs under [endpoints.auth]"),
        (GOOD.replace("v2-rest", "v2_rest"), "protocol: no such protocol; did you mean 'v2-rest'"),
        (GOOD.replace("v2-rest", "v2-grpc"), "endpoints[1]: the url of v2-grpc starts with grpc"),
        (GOOD.replace("http://", ""), "endpoints[1].url: write it like http://host:8080"),
        (GOOD.replace("[[data]]", "[data]"), "data: write [[data]], with double brackets"),
        (GOOD + "[[tolerance]]", "tolerance: write one table, with single brackets"),
        (GOOD + 'ignore = "id"', 'data[1].ignore: write a list, like ["a", "b"]'),
        (GOOD + "expected = 3", "data[1].expected: give a column, a list of them, or a table"),
        (GOOD + "[tolerance]\nrtol = -1", "tolerance.rtol: should be greater than or equal to 0"),
        ("version = 1\n" + GOOD, "version: write it as text, in quotes"),
        (GOOD.replace('model = "risk"', ""), 'add model = "..." at the top'),
        (TOP, "endpoints: add an [[endpoints]] table"),
        (TOP + "[[endpoints]]\nprotocol = 'dataframe'", "endpoints[1].url: this key is missing"),
        (TOP + ENDPOINT * 2, "two [[endpoints]] are called 'v2-rest'; give each a `name`"),
        (TOP + ENDPOINT + "auth = {}", "endpoints[1].auth: no credential is declared"),
        (TOP + ENDPOINT + "tls = { key = 'k' }", "`key` needs its certificate"),
        (GOOD + '[[known]]\ncheck = "a"', "known[1].reason: this key is missing"),
        ("name = \u201crisk\u201d", "line 1, column 8); put text in straight quotes"),
        ("timeout = 30s", 'put text in quotes, like "30s"'),
        ('file = "C:\\Users\\me"', "write a path with / or in 'single quotes'"),
        (GOOD.encode("utf-16"), "is not UTF-8 text"),
        ("a = " + "[" * 5000, "nests its lists or tables too deeply"),
    ],
    ids=lambda value: re.sub(r"\W+", "_", str(value))[-24:],
)
def test_mistake_is_named_with_its_fix(tmp_path, text, message):
    with pytest.raises(TargetError, match=re.escape(message)):
        load(tmp_path, text)


def test_mistakes_in_several_tables_are_all_listed(tmp_path):
    with pytest.raises(TargetError) as caught:
        load(tmp_path, "max_batch = 0\n" + GOOD + "lable = 'y'")
    assert [line.split(": ")[1] for line in str(caught.value).splitlines()] == [
        "data[1]",
        "max_batch",
    ]


@pytest.mark.parametrize(
    "text",
    [
        TOP + ENDPOINT + f'auth = {{ bearer_env = "{SECRET}" }}',
        TOP + ENDPOINT + f'auth = {{ bearer = "{SECRET}" }}',
        TOP + ENDPOINT + f'auth = "{SECRET}"',
        GOOD.replace("//", f"//me:{SECRET}@"),
    ],
    ids=range(4),
)
def test_a_misplaced_secret_is_refused_without_being_repeated(tmp_path, text):
    with pytest.raises(TargetError, match=r"endpoints\[1\]") as caught:
        load(tmp_path, text)
    assert SECRET not in str(caught.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    saved = codecs.BOM_UTF8 + GOOD.replace("\n", "\r\n").encode()
    assert load(tmp_path, saved) == load(tmp_path, GOOD)


def test_paths_are_relative_to_the_file(tmp_path):
    assert load(tmp_path, GOOD).data[0].file == tmp_path / "rows.csv"
