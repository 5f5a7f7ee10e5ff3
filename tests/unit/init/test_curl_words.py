"""A curl command is read as its shell and curl would read it, and nothing in it runs."""

import base64
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import HarnessError
from harness.init.curl.call import read_call
from harness.init.curl.words import split
from tests.unit.init.test_init import in_empty_folder  # noqa: F401

URL = "http://host/score?a=1&b[0]=2"
BODY = {"text": 'it\'s 5% "new"!\n\U0001f600 é', "n": 3}
FORMS = {
    "chrome": r"""curl 'http://host/score?a=1&b\[0\]=2' \
  -H 'x-key: k1' \
  --data-raw $'{"text":"it\'s 5% \\"new\\"\u0021\\n\ud83d\ude00 \xc3\xa9","n":3}' \
  --compressed""",
    "windows": r"""curl ^"http://host/score?a=1^&b^\[0^\]=2^" ^
  -H ^"x-key: %API_KEY%^" ^
  --data-raw ^"^{^\^"text^\^":^\^"it's 5^% ^\^\^\^"new^\^\^\^"^!^\n😀 é^\^",^\^"n^\^":3^}^"
""".replace("\n", "\r\n"),
    "a manual": r"""```bash
# Ask for a score.
export HOST=host
$ curl -sSX POST http://$HOST/score?a=1&b[0]=2 -H"x-key: ${API_KEY}" \
    --json "{\"text\": \"it's 5% \\\"new\\\"!\\n😀 é\", \"n\": ${N:-3}}" > out.json 2>&1 | jq .
```""",
    "a here-document": r"""curl --url 'http://host/score' --url-query a=1 --url-query 'b[0]=2' \
  --header "x-key: $API_KEY" --data-binary @- <<EOF
{"text": "it's 5% \"new\"!\n😀 é",
 "n": 3}
EOF
""",
    "a file": f"curl '{URL}' -H x-key:k1 -d @body.json",
}


def call_of(text):
    return read_call(split(text, {"API_KEY": "k1"}), Path())


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_call(form):
    Path("body.json").write_text(json.dumps(BODY, indent=1))
    call = call_of(FORMS[form])
    assert (call.url, call.headers["x-key"], json.loads(call.body)) == (URL, "k1", BODY)
    assert not call.notes


def test_only_data_binary_keeps_line_breaks_and_data_raw_reads_no_file():
    Path("f").write_bytes(b"1\n2\n")
    options = ("-d", "--data-binary", "--data-raw")
    assert [call_of(f"curl h {o} @f").body for o in options] == [b"12", b"1\n2\n", b"@f"]


def test_a_user_a_cookie_and_a_form():
    call = call_of("curl h -u ann:pw -b 'a=1' -b b=2 -F 'file=@cat.jpg;type=image/jpeg' -F top=3")
    basic = f"Basic {base64.b64encode(b'ann:pw').decode()}"
    assert call.headers == {"authorization": basic, "cookie": "a=1; b=2"}
    assert call.form == {"file": Path("cat.jpg"), "top": "3"}


def test_options_that_are_not_honoured_are_named():
    notes = " ".join(call_of("curl -skL --limit-rate 1k --http2 h -d 1").notes)
    assert all(name in notes for name in ("--insecure", "--location", "--limit-rate", "--http2"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wget h", "no curl command"),
        ("curl h -d 'open", "quote is not closed"),
        ("curl h -d $NOT_THERE", r"\$NOT_THERE, which is not set"),
        ('curl h -d "$(touch ran)"', "never run"),
        ("curl h -d `touch ran`", "never run"),
        ("curl h -d @absent.json", "absent.json"),
        ("curl h", "no body"),
        ("curl -X PUT h -d 1", "-X PUT"),
        ("curl --unix-socket /s h -d 1", "--unix-socket"),
        ("curl h other -d 1", "one address"),
        ("cat f | curl h -d @-", "pipe"),
    ],
)
def test_what_cannot_be_followed_is_named(text, message):
    with pytest.raises(HarnessError, match=message):
        call_of(text)
    assert not Path("ran").exists()


@given(st.text(" \n\\'\"$`(){}<>|&;#^%=-dHa", max_size=30))
def test_any_text_gives_a_call_or_a_clear_error(text):
    try:
        assert call_of(f"curl h -d 1 {text}").body
    except HarnessError as error:
        assert error.reason.code == "bad-curl"
