"""A `curl` or `grpcurl` line that sends a request again, without the harness.

The line is for a POSIX shell. It is safe to pass on, since every secret in it is a variable.
"""

import os
import re
import shlex
import struct
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from google.protobuf import descriptor_pb2, json_format
from google.protobuf.message import DecodeError

from harness._util.report_folder import request_file_name
from harness._util.text import masked, split_at_secrets
from harness.clients.transport.address import USER_AGENT, Address
from harness.clients.transport.secrets import (
    SHORTEST_GUESSED_SECRET,
    name_and_value,
    variable_holding,
)
from harness.exchange import ACCEPT_ENCODING, Exchange, Request

LONGEST_INLINE = 2000
"""In bytes. A longer body goes in a file."""
LARGEST_BODY = 2**24
_LARGEST_AS_JSON = 2**20
_GRPCURL_REPLY_BYTES = 2**22
_HEADER = re.compile(r"[\w.-]+: ([!-~]([ -~]*[!-~])?)?", re.ASCII)
_LAST_KEY = re.compile(r'"([^"]+)": ?(\{"string_param": )?"?$')
_METHOD = re.compile(r"/((?:[A-Za-z_]\w*\.)*)([A-Za-z_]\w*)/([A-Za-z_]\w*)", re.ASCII)


@dataclass
class CommandLine:
    words: list[str] = field(default_factory=list)
    """Already quoted for the shell."""
    files: dict[str, bytes] = field(default_factory=dict)
    """What the line reads from the working folder, by name."""

    def __str__(self) -> str:
        return " ".join(self.words)

    def add(self, *words: object) -> None:
        self.words += (shlex.quote(str(word)) for word in words)

    def file(self, content: bytes, suffix: str) -> str:
        self.files[name := request_file_name(content, suffix)] = content
        return name


def command_line(exchange: Exchange) -> CommandLine | None:
    """None where a line would send another request, or would give away a secret."""
    request, address = exchange.request, exchange.request.address
    bodies = (request.body, *request.later)
    if address is None or sum(map(len, bodies)) > LARGEST_BODY:
        return None
    if not all(_HEADER.fullmatch(f"{name}: {value}") for name, value in request.headers.items()):
        return None
    line = _grpcurl(exchange, address) or _curl(request, address)
    texts = (content.decode(errors="replace") for content in line.files.values())
    return line if _is_plain(str(line)) and all(masked(text) == text for text in texts) else None


def _is_plain(text: str) -> bool:
    """Whether every format shows it as it is."""
    return text.isprintable() and masked(text) == text


def _curl(request: Request, address: Address) -> CommandLine:
    line, body, own = CommandLine(["curl", "-isSgN"]), request.body, dict(request.headers)
    if address.is_grpc:
        # gRPC is HTTP/2, so curl can send the very bytes that grpcurl cannot.
        body = b"".join(struct.pack(">?I", False, len(m)) + m for m in (body, *request.later))
        own |= {"content-type": "application/grpc", "te": "trailers"}
        line.add("--http2" if address.secure else "--http2-prior-knowledge")
    else:
        line.add(*(["--http1.1"] if address.secure else []))
        if "accept-encoding" in address.fixed_headers:
            line.add("--compressed")  # It unpacks the reply. The header stays the endpoint's.
        else:
            own = ACCEPT_ENCODING | own
    has_body = bool(body) or request.method not in ("GET", "HEAD")
    if request.method != ("POST" if has_body else "GET"):
        line.add(*(["-I"] if request.method == "HEAD" else ["-X", request.method]))
    line.words.append(_url(request, address))
    if address.authority != urlsplit(address.origin).netloc:
        line.add("--connect-to", f"::{address.host_and_port}")
    line.words += _proxy_options(address) + _signing_options(address)
    for option, path in _tls_files(address):
        # In `--cert`, a colon would start a passphrase.
        line.add(f"--{option}", re.sub(r"([:\\])", r"\\\1", path) if option == "cert" else path)
    for name, word in _headers(address, own).items():
        is_empty = word == shlex.quote(f"{name}: ")
        line.words += ["-H", shlex.quote(f"{name};") if is_empty else word]
    if has_body and "content-type" not in map(str.lower, (*own, *address.fixed_headers)):
        line.add("-H", "content-type:")  # curl would call it a form
    if len(body) <= LONGEST_INLINE and body.decode(errors="surrogateescape").isprintable():
        line.words += ["--data-raw", _body(body.decode())] if has_body else []
    else:
        line.add("-H", "expect:", "--data-binary", f"@{line.file(body, 'body')}")
    if address.is_grpc:
        line.words += ["|", "cat", "-v"]
    return line


def _grpcurl(exchange: Exchange, address: Address) -> CommandLine | None:
    """grpcurl takes no path prefix or proxy, and sends only what it can build from JSON."""
    request, response = exchange.request, exchange.response
    method = _METHOD.fullmatch(request.path)
    if address.proxy or not (address.is_grpc and request.message_classes and method):
        return None
    bodies = (request.body, *request.later)
    texts = [_as_json(body, request.message_classes[0]) for body in bodies]
    if not all(texts):
        return None
    # JSON would carry a secret in a field of bytes as Base64, where no mask finds it.
    raw = b"".join(bodies).decode(errors="replace")
    if Counter(split_at_secrets(raw)[1::2]) - Counter(split_at_secrets(" ".join(texts))[1::2]):
        return None
    line = CommandLine(["grpcurl", *([] if address.secure else ["-plaintext"])])
    if address.authority != address.host_and_port:
        line.add("-authority", address.authority)
    for option, path in _tls_files(address):
        line.add(f"-{option}", path)
    headers = _headers(address, dict(request.headers))
    if headers.pop("user-agent", None):
        line.add("-user-agent", address.user_agent)
    for word in headers.values():
        line.words += ["-H", word]
    if response and len(response.body) > _GRPCURL_REPLY_BYTES:
        line.add("-max-msg-sz", 2 * len(response.body))
    line.add("-protoset", line.file(_descriptors(request, method), "protoset"))
    data = " ".join(texts)
    is_inline = len(data) <= LONGEST_INLINE and data.isprintable()
    line.words += ["-d", _body(data) if is_inline else "@"]
    line.add(address.host_and_port, request.path[1:])
    line.words += [] if is_inline else ["<", line.file(data.encode(), "json")]
    return line


def _as_json(body: bytes, message_class: Any) -> str:
    """Empty unless the JSON gives the same message back."""
    if len(body) > _LARGEST_AS_JSON:
        return ""
    try:
        message = message_class.FromString(body)
        text: str = json_format.MessageToJson(
            message, preserving_proto_field_name=True, indent=None, ensure_ascii=False
        )
        again = json_format.Parse(text, message_class())
    except (DecodeError, json_format.Error, ValueError, TypeError):
        return ""
    before, after = (each.SerializeToString(deterministic=True) for each in (message, again))
    return text if before == after and len(after) == len(body) else ""


def _descriptors(request: Request, method: re.Match[str]) -> bytes:
    """A descriptor set with this one method, since most model servers offer no reflection."""
    assert request.message_classes
    sent, reply = (each.DESCRIPTOR for each in request.message_classes)
    if request.streams:  # The class is that of all the replies, as its only field.
        reply = reply.fields[0].message_type
    files: dict[str, Any] = {}

    def include(file: Any) -> None:
        for dependency in file.dependencies:
            include(dependency)
        files[file.name] = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        files[file.name].ClearField("service")

    include(sent.file)
    include(reply.file)
    package, service, name = method.groups()
    call = descriptor_pb2.FileDescriptorProto(
        name="this_call.proto", syntax="proto3", package=package[:-1], dependency=files
    )
    call.service.add(name=service).method.add(
        name=name,
        input_type=f".{sent.full_name}",
        output_type=f".{reply.full_name}",
        client_streaming=request.streams,
        server_streaming=request.streams,
    )
    return bytes(descriptor_pb2.FileDescriptorSet(file=[*files.values(), call]).SerializeToString())


def _proxy_options(address: Address) -> list[str]:
    if (proxy := address.proxy) is None:
        return []
    words = ["--noproxy", "''", "-x", shlex.quote(f"http://{proxy.host_and_port}")]
    if proxy.password:
        password = _written_secret("proxy_password", proxy.password)
        words += ["-U", shlex.quote(f"{proxy.user}:") + password]
    elif proxy.user:
        words += ["-U", _written_secret("proxy_user", proxy.user) + ":"]
    return words + (["-p"] if address.is_grpc else [])


def _signing_options(address: Address) -> list[str]:
    if (signer := address.signer) is None:
        return []
    words = ["--aws-sigv4", shlex.quote(f"aws:amz:{signer.region}:{signer.service}")]
    words += ["-u", f"{_variable('AWS_ACCESS_KEY_ID')}:{_variable('AWS_SECRET_ACCESS_KEY')}"]
    if signer.keys.token:
        words += ["-H", "'x-amz-security-token: '" + _variable("AWS_SESSION_TOKEN")]
    return words


def _tls_files(address: Address) -> list[tuple[str, str]]:
    tls = address.tls
    files = {"cacert": tls.ca, "cert": tls.cert, "key": tls.key or tls.cert}
    return [(option, str(path.absolute())) for option, path in files.items() if path]


def _headers(address: Address, own: dict[str, str]) -> dict[str, str]:
    """Each header as one word for the shell, by name. `own` are those of the request alone."""
    words = {}
    for name, value in address.fixed_headers.items():
        if variable := address.header_variables.get(name):
            scheme = value.removesuffix(os.environ.get(variable, "").strip() or value)
            words[name] = shlex.quote(f"{name}: {scheme}") + _variable(variable)
        elif masked(header := f"{name}: {value}") != header:
            words[name] = shlex.quote(f"{name}: ") + _written_secret(name, value)
        elif (name, value) != ("user-agent", USER_AGENT):
            words[name] = shlex.quote(f"{name}: {value}")
    for name, scheme in address.token_headers.items():
        assert address.tokens
        token = _variable("ACCESS_TOKEN", f"get one as {address.tokens.grantor.key} says")
        words[name] = shlex.quote(f"{name}: {scheme}") + token
    return words | {name.lower(): shlex.quote(f"{name}: {value}") for name, value in own.items()}


def _url(request: Request, address: Address) -> str:
    """As one word for the shell. The secrets of its query are variables."""
    origin = f"{'https' if address.secure else 'http'}://{address.authority}"
    path, _, query = request.path.partition("?")
    if not address.is_grpc:  # requests escapes some characters before it sends them
        escaped = requests.Request("GET", f"http://host{request.path}").prepare().path_url
        path, _, query = escaped.partition("?")
    word, text = "", origin + path
    for index, parameter in enumerate(query.split("&") if query else ()):
        text += "&" if index else "?"
        if masked(parameter) == parameter:
            text += parameter
            continue
        name, value = name_and_value(parameter)
        word += shlex.quote(text + parameter.removesuffix(value)) + _written_secret(name, value)
        text = ""
    return word + (shlex.quote(text) if text else "")


def _body(text: str) -> str:
    """As one word for the shell. Each secret in it is a variable."""
    pieces = split_at_secrets(text)
    word = shlex.quote(pieces[0])
    for before, secret, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        key = _LAST_KEY.search(before[-200:])
        word += _written_secret(key[1] if key else "body", secret) + shlex.quote(after)
    return word


def _written_secret(name: str, value: str) -> str:
    """For a value in the target file: the variable that it came from, or one named after it."""
    if len(value) >= SHORTEST_GUESSED_SECRET and (variable := variable_holding(value)):
        return _variable(variable)
    # The prefix keeps a name such as `user` or `path` apart from the shell's own variables.
    variable = "TARGET_" + re.sub(r"[^A-Z0-9]", "_", unquote(name).upper() or "QUERY")
    return _variable(variable, "see the target file")


def _variable(name: str, hint: str = "") -> str:
    """The shell stops, and names the variable, if it is not set."""
    return f'"${{{name}:?{hint}}}"'
