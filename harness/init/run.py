"""Identify the servers, find rows, try them, and write the files."""

import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from harness._util.atomic import replacing
from harness._util.text import counted, sanitize
from harness._util.toml_text import assignment
from harness.answers.scores import likely_predictor
from harness.asking.preflight import wants_credentials
from harness.clients.status import CRASHED, INVALID, NO_SUCH_CALL, TRANSIENT, has_status
from harness.data import DataFile
from harness.data.formats import is_delimited
from harness.errors import CallError, DataError, HarnessError, Refused, TimedOut, Unreachable
from harness.init.address import Keys, read_address
from harness.init.columns import describe_file, describe_texts
from harness.init.curl.credentials import Credentials
from harness.init.discovery import discovery_class
from harness.init.discovery.base import Description, Draft, Match
from harness.init.discovery.example import Example
from harness.init.envelope import NoShape
from harness.init.features import from_contract
from harness.init.finder import Finder, Found, needs_credentials
from harness.init.logged import logged_first
from harness.init.seeded import write_rows
from harness.init.stream import Beside, find_beside, try_plain_or_streamed
from harness.init.template import EXPLANATIONS, render
from harness.init.trial import BatchFailed, RowRefused, Trial, try_rows
from harness.init.verify import WRONG, remarks
from harness.protocols import TRAITS
from harness.reasons import Reason
from harness.target import load_target, make_target, validated
from harness.target.data import Data


@dataclass
class Wishes:
    urls: Sequence[str]
    out: Path = Path("target.toml")
    force: bool = False
    protocol: str | None = None
    target: Keys = field(default_factory=dict)
    """Top-level keys that the user gave, such as `model`."""
    access: Keys = field(default_factory=dict)
    """Keys for every endpoint, such as `auth`."""
    data: Keys = field(default_factory=dict)
    contract: Path | None = None
    seed: int = 0
    timeout: str = "10s"
    example: Example | None = None
    """A body that the server is known to take."""
    credentials: Credentials | None = None
    """Those among the keys above, which the file must only name."""
    notes: Sequence[str] = ()


def initialise(wishes: Wishes, tell: Callable[[str], None]) -> None:
    """Write the target file. If its rows are refused, it is still written, to be edited."""
    _require_free(wishes.out, wishes.force)
    for note in wishes.notes:
        tell(note)
    credentials = wishes.credentials or Credentials(wishes.out.stem, {})
    if proxy := wishes.access.get("proxy"):
        wishes = replace(wishes, access=wishes.access | {"proxy": credentials.find_in_proxy(proxy)})
    with credentials.exported():
        _write(wishes, credentials, tell)


def _write(wishes: Wishes, credentials: Credentials, tell: Callable[[str], None]) -> None:
    contract = from_contract(wishes.contract) if wishes.contract else []
    table, finders, likeliest = dict(wishes.target), [], []
    for url in wishes.urls:
        address = read_address(url, wishes.protocol, wishes.access)
        table = address.target_keys | table
        likeliest.append(discovery_class(address.endpoints[0]["protocol"]))
        finders.append(
            Finder(address, table.get("model", ""), table.get("version"), wishes.timeout)
        )
    identified = [finder.identify() for finder in finders]
    known = [found for found in identified if found]
    table = _naming(known, wishes) | table
    model = next((about for _, about in known if about.features), Description())
    model = replace(model, features=contract or model.features)

    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        if wishes.data and not known and likeliest[0].takes_texts:
            data, about_rows = describe_texts(wishes.data, likeliest[0], Path(scratch), wishes.seed)
        else:
            data, about_rows = _data_table(wishes, model, Path(scratch))
        seeded = None
        if data and data["file"] != wishes.data.get("file"):
            seeded = wishes.out.with_name(f"{wishes.out.stem}-rows{data['file'].suffix}")
            if not (wishes.force and seeded.is_dir() and data["file"].is_dir()):
                _require_free(seeded, wishes.force)
        found = _Findings(table, data, wishes.timeout, wishes.example)
        for finder, identity in zip(finders, identified, strict=True):
            found.add_endpoint(finder, identity)
        wishes.out.parent.mkdir(parents=True, exist_ok=True)
        if seeded and data["file"].is_dir():
            shutil.copytree(data["file"], seeded, dirs_exist_ok=True)
        elif seeded:
            with replacing(seeded) as draft:
                shutil.copyfile(data["file"], draft)
        if seeded:
            found.data["file"] = seeded
    table = found.table | {"endpoints": found.endpoints} | ({"data": [found.data]} if data else {})
    suggested = None
    if (beside := found.stream) and beside.is_declared:
        table["stream"] = beside.keys
        table["data"] += [beside.data | {"file": found.data["file"]}] if beside.data else []
    elif beside:
        suggested = beside.keys
    make_target(table)
    with replacing(wishes.out) as draft:
        has_secrets = wishes.credentials or "proxy" in wishes.access
        written = credentials.written(table) if has_secrets else table
        about = [*found.sentences, *credentials.to_export()]
        text = render(written, wishes.out.parent, about, about_rows, suggested, found.evidence)
        draft.write_text(text, encoding="utf-8")

    for line in (*found.sentences, *found.evidence, about_rows, *_choices(found, wishes)):
        tell(line)
    tell(f"Wrote {wishes.out}" + (f" and {seeded}." if seeded else "."))
    for line in credentials.to_export():
        tell(line)
    last_words = found.try_written(wishes.out) if data and not found.problems else []
    if found.problems:
        endpoint, error = found.problems[0]
        advice = _advice(endpoint, error, wishes.out, made_up=bool(seeded))
        url = endpoint["url"].partition("?")[0]  # A query may hold a secret.
        raise HarnessError(
            Reason.joined(
                [
                    Reason.of(error).within(f"{wishes.out} does not work yet: {url}"),
                    Reason("advice", advice),
                ]
            )
        )
    for line in (*last_words, f"Next: harness conformance {shlex.quote(str(wishes.out))}"):
        tell(line)


@dataclass
class _Findings:
    """The keys so far. Each endpoint is tried with those that the earlier ones settled."""

    table: Keys
    data: Keys
    timeout: str
    example: Example | None
    endpoints: list[Keys] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    problems: list[tuple[Keys, Exception]] = field(default_factory=list)
    stream: Beside | None = None
    evidence: list[str] = field(default_factory=list)
    """The table of the reply's fields."""

    def add_endpoint(self, finder: Finder, found: Found | None) -> None:
        trial, draft = None, Draft(self.table | {"timeout": self.timeout}, data=self.data)
        if found is None:
            found, trial = _find_by_predicting(finder, draft, self.example)
        elif self.data:
            if self.example:
                found, draft = _with_settings(self.example.settings, found, draft)
            try:
                trial = try_plain_or_streamed(replace(draft, endpoint=found[0]), found[1])
            except DataError:
                raise
            except (CallError, HarnessError) as error:
                if isinstance(error, CallError) and wants_credentials(error):
                    url = finder.url  # Its metadata may be open although predictions are not.
                    raise HarnessError(needs_credentials(url, error)) from None
                if other := _other_protocol(finder, found, draft, error):
                    found, trial = other
                else:
                    self.problems.append((found[0], error))
        endpoint = dict(trial.draft.endpoint if trial else found[0])
        if twins := sum(other["protocol"] == endpoint["protocol"] for other in self.endpoints):
            endpoint["name"] = f"{endpoint['protocol']}-{twins + 1}"
        self.endpoints.append(endpoint)
        self.sentences.append(_sentence(finder.url, *found, trial))
        if trial:
            self.table = {key: v for key, v in trial.draft.target.items() if key != "timeout"}
            self.data = trial.draft.data
            labels = trial.rows.labels if len(trial.answers) > 1 else None
            if labels is not None and (output := likely_predictor(trial.answers, labels)):
                self.table["accuracy"] = {"output": output} | self.table.get("accuracy", {})
            self.evidence = self.evidence or trial.draft.about.get("fields", [])
            if not (self.stream or "stream" in self.table):
                self.stream = find_beside(trial)

    def try_written(self, file: Path) -> list[str]:
        target, said = load_target(file), list[str]()
        for keys, endpoint in zip(self.endpoints, target.endpoints, strict=True):
            try:
                said += remarks(target, endpoint)
            except (CallError, HarnessError) as error:
                self.problems.append((keys, error))
        return sorted(said, key=lambda line: WRONG in line)


def _advice(endpoint: Keys, error: Exception, out: Path, *, made_up: bool) -> str:
    """Other rows can help only where the model itself turned these down."""
    if isinstance(error, Unreachable | TimedOut) or has_status(error, TRANSIENT):
        return "see that the model is up, and try again with --force"
    refusal = error.detail if isinstance(error, Refused) else ""
    if advice := discovery_class(endpoint["protocol"]).advice(refusal):
        return advice
    if made_up and has_status(error, INVALID | CRASHED):
        return "give real rows with --data and --force"
    return f"edit {out}"


def _require_free(path: Path, force: bool) -> None:
    if path.is_dir():
        raise HarnessError(
            Reason("file-in-the-way", f"{path} is a folder", advice="give --out the name of a file")
        )
    if (path.exists() or path.is_symlink()) and not force:
        raise HarnessError(
            Reason(
                "file-in-the-way",
                f"{path} exists",
                advice="choose another name with --out, or add --force",
            )
        )


def _naming(known: Sequence[Found], wishes: Wishes) -> Keys:
    name = next(
        (about.model for _, about in known if about.model.isprintable() and about.model), ""
    )
    # Named after its file, two deployments of one model can be checked and compared in one run.
    table = {"name": name if name and wishes.out.stem == "target" else wishes.out.stem}
    for endpoint, about in known:
        if TRAITS[endpoint["protocol"]].needs_model:
            return (
                table | {"model": about.model} | ({"server": about.server} if about.server else {})
            )
    return table


def _data_table(wishes: Wishes, model: Description, scratch: Path) -> tuple[Keys, str]:
    """The `[[data]]`, if there can be one, and a sentence about it."""
    if wishes.data:
        data, about = describe_file(wishes.data, model, wishes.example)
        if wishes.example and is_delimited(data["file"]) and "text" not in data:
            names = list(DataFile(validated(Data, data)).roles.inputs)
            data |= {"text": texts} if (texts := wishes.example.texts(names)) else {}
    elif wishes.example:
        data = {"file": wishes.example.save_rows(scratch)}
        about = (
            "The rows are those of the curl command. A run needs several whose answers differ, so "
            "add more beside them, or give --data."
        )
    elif model.features:
        needed = [feature for feature in model.features if not feature.optional]
        data, count = write_rows(needed or model.features, scratch, wishes.seed)
        source = wishes.contract.name if wishes.contract else "the model's metadata"
        about = (
            f"No data file was given, so {count} rows were made up from {source} (seed "
            f"{wishes.seed}). They can show that answers are consistent, not that they are right."
        )
    else:
        return {}, (
            "The metadata does not describe the inputs, so there are no rows and no answer will "
            "be checked. Give rows with --data, or a Seldon contract.json with --contract."
        )
    return data, about


def _other_protocol(
    finder: Finder, found: Found, draft: Draft, error: Exception
) -> tuple[Found, Trial] | None:
    """A server may answer the metadata calls of a protocol in which its model cannot predict."""
    if not isinstance(error, Refused) or has_status(error, TRANSIENT):
        return None
    with suppress(CallError, HarnessError):
        if other := finder.identify(besides=found[0]["protocol"]):
            return other, try_rows(replace(draft, endpoint=other[0]), other[1])
    return None


def _with_settings(settings: Keys, found: Found, draft: Draft) -> tuple[Found, Draft]:
    """With what the example's request holds beside its rows, if the protocol has a key for it."""
    endpoint, about = found
    if settings and "request_fields" in TRAITS[endpoint["protocol"]].envelope_keys:
        return (endpoint | {"request_fields": settings}, about), draft
    if parameters := settings.get("parameters"):
        return found, Draft({"parameters": parameters}) | draft
    return found, draft


def _find_by_predicting(
    finder: Finder, draft: Draft, example: Example | None
) -> tuple[Found, Trial]:
    if not draft.data:
        raise finder.failure(
            "; if it has no metadata, give its whole route, and rows with --data or --contract; "
            "if its requests name a model, try --model"
        )
    attempts: list[tuple[Keys, Exception]] = []
    doubtful: list[tuple[Found, Trial]] = []
    endpoints = logged_first(finder.candidates(), draft.data)
    if example and example.is_template:
        # Only a route that names its protocol goes before the example's own shape.
        own = [e for e in endpoints[:1] if discovery_class(e["protocol"]).takes_texts]
        own += [e for e in endpoints if "column_paths" in TRAITS[e["protocol"]].envelope_keys]
        others = [each for each in endpoints if each not in own]
        endpoints = own + (others if example.is_standard or not own else [])
    for endpoint in endpoints:
        if TRAITS[endpoint["protocol"]].needs_model and not draft.target.get("model"):
            continue
        try:
            trial = try_rows(replace(draft, endpoint=endpoint), Description(example=example))
            may_be_misread = doubtful or discovery_class(endpoint["protocol"]).may_take_anything
            may_be_misread = may_be_misread or "reply_format" in trial.draft.endpoint
            if not may_be_misread or trial.shows_rows_were_read:
                return (endpoint, Description()), trial
            doubtful.append(((endpoint, Description()), trial))
        except DataError:
            raise
        except (CallError, HarnessError) as error:
            if not (attempts and error.reason.code == "no-guess"):
                attempts.append((endpoint, error))
            if isinstance(error, TimedOut) and TRAITS[endpoint["protocol"]].transport == "http":
                # The server is still busy with that request, so other guesses would tell nothing.
                advice = "if the model is that slow, raise --timeout"
                raise HarnessError(error.reason.within("", advice=advice)) from None
            if isinstance(error, Refused):
                finder.refusals[endpoint["protocol"]] = error
    if doubtful:
        return doubtful[0]
    listing = ""
    if routes := finder.other_routes():
        listing = (
            f"\n  It lists these routes; give the one that predicts: {sanitize(', '.join(routes))}"
        )
        attempts = [each for each in attempts if not has_status(each[1], NO_SUCH_CALL)]
    elif urlsplit(finder.url).path in ("", "/"):
        listing += (
            "\n  If the model has a route of its own, such as /predict, add that to the address. "
            "Or give a call that works with --curl."
        )
    if attempts:
        endpoint, why = max(attempts, key=lambda attempt: _how_telling(finder.url, *attempt))
        listing = f"\n  as {endpoint['protocol']}: {why}{listing}"
    raise finder.failure(f" that answers these rows{listing}")


def _how_telling(url: str, endpoint: Keys, error: Exception) -> float:
    """A refusal of some rows says most, and then one from the protocol whose route was given."""
    if isinstance(error, RowRefused | BatchFailed):
        return 3
    is_own_route = not endpoint["url"].startswith(url) and "service" not in endpoint
    kind = discovery_class(endpoint["protocol"])
    if kind.takes_texts:
        is_own_route = kind.routes(url)[0].match == Match.OWN_ROUTE
    if is_own_route and has_status(error, INVALID | CRASHED):
        return 2
    return isinstance(error, NoShape) * (0.5 if kind.may_take_anything else 1)


def _sentence(url: str, endpoint: Keys, about: Description, trial: Trial | None) -> str:
    parts = [f"{url} speaks {endpoint['protocol']}"]
    parts += [f" ({about.server})"] if about.server else []
    parts += [f", and serves {about.model}"] if about.model else []
    parts += [f" with {counted(len(about.features), 'input')}"] if about.features else []
    if trial:
        shapes = (f"{name} {list(array.shape[1:]) or ''}" for name, array in trial.answers.items())
        parts += [f". It answered a trial request with {', '.join(map(str.strip, shapes))}"]
    return "".join(parts) + "."


def _about_stream(found: _Findings) -> Iterator[str]:
    if only := found.table.get("stream"):
        yield f"Set [stream]. Answers come only on a stream, in the dialect {only['dialect']}."
    elif beside := found.stream:
        also = f"The model also streams, in the dialect {beside.keys['dialect']}"
        if beside.is_declared:
            yield f"Set [stream]. {also}."
        else:
            yield f"{also}, but only its plain reply. To check that, uncomment [stream]."


def _choices(found: _Findings, wishes: Wishes) -> list[str]:
    """What was decided for the user, and bears on what a run will verify."""
    top = ("outputs", "batch_axis", "max_batch", "parameters", "named_columns", "tolerance")
    chosen = {key: found.table.get(key) for key in top}
    chosen |= {
        key: found.data.get(key) for key in ("expected", "label", "lines", "columns", "text")
    }
    chosen |= {key: e[key] for e in found.endpoints for key in ("column_paths",) if key in e}
    optional = [each["name"] for each in found.data.get("inputs", ()) if each.get("optional")]
    return (
        [*_about_stream(found)]
        + [
            f"Set {assignment(key, value)}. {EXPLANATIONS[key]}"
            for key, value in chosen.items()
            if value is not None and value != (wishes.target | wishes.data).get(key)
        ]
        + [
            f"The input {name!r} is optional, and is left out where a row lacks it."
            for name in optional
        ]
    )
