"""`harness init`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from harness._util.text import sanitize
from harness.cli.shared.options import bad_arguments

Text = str | None
Texts = list[str] | None
File = Path | None


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def command(
    urls: Annotated[
        Texts,
        typer.Argument(metavar="[URL]...", help="Where the model is served: REST, gRPC or both."),
    ] = None,
    curl: Annotated[
        File,
        _option(
            "FILE",
            "A curl command that works, in place of URL. It is read and never run. "
            "Give - for standard input.",
        ),
    ] = None,
    out: Annotated[Path, _option("FILE", "The target file to write.")] = Path("target.toml"),
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    model: Annotated[
        Text, _option("NAME", "The model's name, if the server hosts several.")
    ] = None,
    version: Annotated[Text, _option("TEXT", "The V2 model version.")] = None,
    protocol: Annotated[
        Text,
        typer.Option("--protocol", "--endpoint", metavar="NAME", help="Try only this protocol."),
    ] = None,
    outputs: Annotated[
        Texts, _option("NAME", "An output of the model whose answers are checked. Repeatable.")
    ] = None,
    data: Annotated[
        File,
        _option(
            "PATH",
            "A file or folder of rows to send, or a log of calls. Without it, rows are made up.",
        ),
    ] = None,
    expected: Annotated[
        Texts,
        _option(
            "COLUMN",
            "A column of --data that holds the answer that the model should give. Repeatable.",
        ),
    ] = None,
    label: Annotated[
        Text,
        _option("COLUMN", "The column of --data that holds the true label, to measure accuracy."),
    ] = None,
    ignore: Annotated[
        Texts, _option("COLUMN", "A column of --data that is not sent to the model. Repeatable.")
    ] = None,
    encoding: Annotated[
        Text,
        typer.Option(
            "--text-encoding", "--encoding", metavar="NAME", help="The data file's text encoding."
        ),
    ] = None,
    contract: Annotated[File, _option("FILE", "A Seldon contract.json to make rows from.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="The random seed for made-up rows.")
    ] = 0,
    bearer_env: Annotated[
        Text, _option("VAR", "The environment variable that holds a bearer token.")
    ] = None,
    bearer_command: Annotated[
        Text, _option("CMD", "A command that prints a bearer token. It runs again on expiry.")
    ] = None,
    api_key_env: Annotated[
        Text, _option("VAR", "The environment variable that holds an API key.")
    ] = None,
    api_key_header: Annotated[
        Text, _option("NAME", "The header that carries the API key. Default: x-api-key.")
    ] = None,
    oauth_url: Annotated[Text, _option("URL", "The URL that grants OAuth tokens.")] = None,
    oauth_client: Annotated[Text, _option("ID", "The OAuth client id.")] = None,
    oauth_secret_env: Annotated[
        Text, _option("VAR", "The environment variable that holds the OAuth client secret.")
    ] = None,
    oauth_scope: Annotated[Text, _option("TEXT", "The OAuth scope.")] = None,
    header: Annotated[
        Texts,
        _option("NAME=VALUE", "A header or gRPC metadata to send with every request. Repeatable."),
    ] = None,
    header_env: Annotated[
        Texts,
        _option(
            "NAME=VAR",
            "A header whose secret value is in the environment variable VAR. Repeatable.",
        ),
    ] = None,
    authority: Annotated[Text, _option("HOST", "The Host header and TLS server name.")] = None,
    proxy: Annotated[Text, _option("URL", "An HTTP proxy to reach the server through.")] = None,
    ca: Annotated[File, _option("FILE", "A private CA to trust.")] = None,
    cert: Annotated[File, _option("FILE", "A client certificate, for mutual TLS.")] = None,
    key: Annotated[File, _option("FILE", "The private key of --cert.")] = None,
    deployment: Annotated[Text, _option("NAME", "Route to this Seldon deployment.")] = None,
    namespace: Annotated[Text, _option("NAME", "The Kubernetes namespace of --deployment.")] = None,
    timeout: Annotated[str, _option("TIME", "How long this command waits for each reply.")] = "10s",
    parameter: Annotated[
        Texts, _option("NAME=VALUE", "A V2 parameter to send with every request. Repeatable.")
    ] = None,
    lines: Annotated[
        Text,
        _option(
            "INPUT", "Read --data as plain text, and send each line as one value of this input."
        ),
    ] = None,
    header_line: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="The number of the line in --data that holds the column names."
        ),
    ] = None,
) -> None:
    """Find what is served at an address, and write a target file for it."""
    from harness.clients.transport.secrets import CREDENTIAL_HEADERS
    from harness.init.curl.wishes import with_curl
    from harness.init.run import Wishes, initialise

    if bool(urls) == bool(curl):
        raise bad_arguments("give either the model's address, or a curl command with --curl")
    if curl and contract:
        raise bad_arguments("--contract makes up rows, and --curl holds some; keep one")
    if data and contract:
        raise bad_arguments("--contract makes up rows, and --data gives them; keep one")
    if not data and (expected or label or ignore or encoding):
        raise bad_arguments(
            "--expected, --label, --ignore and --text-encoding describe --data; add it"
        )
    if (lines and header_line) or ((lines or header_line) and not data):
        raise bad_arguments(
            "--lines and --header-line describe --data; give --data, and only one of the two"
        )
    if out.resolve() in (path.resolve() for path in (data, curl, contract, ca, cert, key) if path):
        raise bad_arguments(f"{out} is one of the files to read; give --out another name")
    parameters = {name: _typed(text) for name, text in _pairs("--parameter", parameter).items()}
    headers = _headers("--header", header)
    if secret := sorted(CREDENTIAL_HEADERS & headers.keys()):
        raise bad_arguments(f"--header would write {secret[0]} into the file; use --header-env")
    oauth = _given(
        token_url=oauth_url,
        client_id=oauth_client,
        client_secret_env=oauth_secret_env,
        scope=oauth_scope,
    )
    if oauth and not (oauth_url and oauth_client and oauth_secret_env):
        raise bad_arguments("OAuth needs --oauth-url, --oauth-client and --oauth-secret-env")
    auth = _given(
        bearer_env=bearer_env,
        bearer_command=bearer_command,
        api_key_env=api_key_env,
        api_key_header=api_key_header,
        headers_env=_headers("--header-env", header_env),
        oauth=oauth,
    )
    wishes = Wishes(
        urls=list(dict.fromkeys(urls or ())),
        out=out,
        force=force,
        protocol=protocol,
        target=_given(model=model, version=version, outputs=outputs, parameters=parameters),
        access=_given(
            authority=authority,
            proxy=proxy,
            headers=headers,
            tls=_given(ca=ca, cert=cert, key=key),
            auth=auth,
            gateway=_given(deployment=deployment, namespace=namespace),
        ),
        data=_given(
            file=data,
            expected=expected[0] if expected and len(expected) == 1 else expected,
            label=label,
            ignore=ignore,
            encoding=encoding,
            lines=lines,
            header_line=header_line,
        ),
        contract=contract,
        seed=seed,
        timeout=timeout,
    )
    wishes = with_curl(wishes, curl) if curl else wishes
    initialise(wishes, lambda line: typer.echo(sanitize(line).replace("\n", r"\n")))


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def _pairs(option: str, words: list[str] | None) -> dict[str, str]:
    pairs = [word.partition("=") for word in words or ()]
    if not all(name and sign and ":" not in name for name, sign, _ in pairs):
        raise bad_arguments(f"{option} takes a name, an equals sign and the rest, like x-team=risk")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _headers(option: str, words: list[str] | None) -> dict[str, str]:
    return {name.lower(): value for name, value in _pairs(option, words).items()}


def _typed(text: str) -> Any:
    """A number, a boolean or quoted text as in JSON. Anything else is text as it stands."""
    try:
        value = json.loads(text, parse_constant=str)
    except ValueError:
        return text
    return value if isinstance(value, str | int | float) else text
