"""Identify the servers, find rows, try them, and write the files."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness._util.atomic import replacing
from harness._util.text import counted
from harness._util.toml_text import assignment
from harness.clients.discovery import Description, Feature, lacks_batch
from harness.clients.preflight import wants_credentials
from harness.clients.status import CRASHED, INVALID, TRANSIENT, has_status
from harness.data import DataFile, Dataset
from harness.data.formats import is_delimited
from harness.errors import CallError, HarnessError, Refused, TimedOut, Unreachable
from harness.init.address import Keys, read_address
from harness.init.columns import describe_columns
from harness.init.features import from_contract
from harness.init.finder import GIVE_CREDENTIALS, Finder, Found
from harness.init.seeded import write_rows
from harness.init.template import EXPLANATIONS, render
from harness.init.trial import Trial, try_rows
from harness.protocols import TRAITS
from harness.target import make_target
from harness.target.data import Data

_ROWS_TO_CHOOSE_FROM = 256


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


def initialise(wishes: Wishes, tell: Callable[[str], None]) -> None:
    """Write the target file. If its rows are refused, it is still written, to be edited."""
    _require_free(wishes.out, wishes.force)
    contract = from_contract(wishes.contract) if wishes.contract else []
    table, finders = dict(wishes.target), []
    for url in wishes.urls:
        address = read_address(url, wishes.protocol, wishes.access)
        table = address.target_keys | table
        finders.append(
            Finder(address, table.get("model", ""), table.get("version"), wishes.timeout)
        )
    identified = [finder.identify() for finder in finders]
    known = [found for found in identified if found]
    table = _naming(known, wishes) | table
    features = contract or next((about.features for _, about in known if about.features), [])

    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        data, about_rows = _data_table(wishes, features, known, Path(scratch))
        seeded = None
        if data and not wishes.data:
            seeded = wishes.out.with_name(f"{wishes.out.stem}-rows{data['file'].suffix}")
            _require_free(seeded, wishes.force)
        rows = DataFile(Data(**data)).first(_ROWS_TO_CHOOSE_FROM) if data else None
        table, about_model, problems, trials = _try_endpoints(
            table, finders, identified, rows, wishes
        )
        for trial in trials:
            data = _as_tried(data, trial)
        wishes.out.parent.mkdir(parents=True, exist_ok=True)
        if seeded:
            with replacing(seeded) as draft:
                shutil.copyfile(data["file"], draft)
            data["file"] = seeded
    table |= {"data": [data]} if data else {}
    make_target(table)
    with replacing(wishes.out) as draft:
        text = render(table, wishes.out.parent, about_model, about_rows)
        draft.write_text(text, encoding="utf-8")

    for line in (*about_model, about_rows, *_choices(table, data, wishes)):
        tell(line)
    tell(f"Wrote {wishes.out}" + (f" and {seeded}." if seeded else "."))
    if problems:
        url, error = problems[0]
        advice = _advice(error, wishes.out, made_up=bool(seeded))
        raise HarnessError(f"{wishes.out} does not work yet: {url}: {error}; {advice}")


def _advice(error: Exception, out: Path, *, made_up: bool) -> str:
    """Other rows can help only where the model itself turned these down."""
    if made_up and has_status(error, INVALID | CRASHED):
        return "give real rows with --data and --force"
    if isinstance(error, Unreachable | TimedOut) or has_status(error, TRANSIENT):
        return "see that the model is up, and try again with --force"
    return f"edit {out}"


def _require_free(path: Path, force: bool) -> None:
    if path.is_dir():
        raise HarnessError(f"{path} is a folder; give --out the name of a file")
    if (path.exists() or path.is_symlink()) and not force:
        raise HarnessError(f"{path} exists; choose another name with --out, or add --force")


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


def _data_table(
    wishes: Wishes, features: Sequence[Feature], known: Sequence[Found], scratch: Path
) -> tuple[Keys, str]:
    """The `[[data]]`, if there can be one, and a sentence about it."""
    if wishes.data:
        data = describe_columns(wishes.data, features)
        about = f"The rows come from {data['file'].name}."
    elif features:
        data, count = write_rows(features, scratch, wishes.seed)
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
    inputs = next((about.inputs for _, about in known if about.inputs), ())
    if any(map(lacks_batch, inputs)):
        data["inputs"] = [
            spec.model_dump(exclude_none=True)
            | ({"shape": [-1, *(spec.shape or ())]} if lacks_batch(spec) else {})
            for spec in inputs
        ]
    return data, about


def _as_tried(data: Keys, trial: Trial) -> Keys:
    learned: Keys = {"columns": list(trial.columns)} if trial.columns else {}
    if trial.text and isinstance(data.get("expected"), str) and is_delimited(data["file"]):
        learned["text"] = list(dict.fromkeys([*data.get("text", ()), *trial.text]))
    return data | learned


def _try_endpoints(
    table: Keys,
    finders: Sequence[Finder],
    identified: Sequence[Found | None],
    rows: Dataset | None,
    wishes: Wishes,
) -> tuple[Keys, list[str], list[tuple[str, Exception]], list[Trial]]:
    """The table with its endpoints, sentences about them, their refusals, and their answers."""
    endpoints: list[Keys] = []
    about, trials = [], []
    problems: list[tuple[str, Exception]] = []
    for finder, found in zip(finders, identified, strict=True):
        trial, patient = None, table | {"timeout": wishes.timeout}
        if found is None:
            found, trial = _find_by_predicting(finder, patient, rows)
        elif rows:
            try:
                trial = try_rows(patient, found[0], rows)
            except (CallError, HarnessError) as error:
                if isinstance(error, CallError) and wants_credentials(error):
                    url = finder.url  # Its metadata may be open although predictions are not.
                    raise HarnessError(f"{url} answered {error}; {GIVE_CREDENTIALS}") from None
                problems.append((finder.url, error))
        endpoint = found[0] | (trial.endpoint_keys if trial else {})
        if twins := sum(other["protocol"] == endpoint["protocol"] for other in endpoints):
            endpoint["name"] = f"{endpoint['protocol']}-{twins + 1}"
        endpoints.append(endpoint)
        table = table | (trial.target_keys if trial else {})
        about.append(_sentence(finder.url, *found, trial))
        trials += [trial] if trial else []
    return table | {"endpoints": endpoints}, about, problems, trials


def _find_by_predicting(finder: Finder, table: Keys, rows: Dataset | None) -> tuple[Found, Trial]:
    if rows is None:
        raise finder.failure(
            "; if it has no metadata, give its whole route, and rows with --data or --contract; "
            "if its requests name a model, try --model"
        )
    attempts: dict[str, str] = {}
    for endpoint in finder.candidates():
        if TRAITS[endpoint["protocol"]].needs_model and not table.get("model"):
            continue
        try:
            return (endpoint, Description()), try_rows(table, endpoint, rows)
        except (CallError, HarnessError) as error:
            attempts.setdefault(endpoint["protocol"], str(error))
            if isinstance(error, Refused):
                finder.refusals[endpoint["protocol"]] = error
    listing = "".join(f"\n  as {protocol}: {why}" for protocol, why in attempts.items())
    raise finder.failure(f" that answers these rows{listing}")


def _sentence(url: str, endpoint: Keys, about: Description, trial: Trial | None) -> str:
    parts = [f"{url} speaks {endpoint['protocol']}"]
    parts += [f" ({about.server})"] if about.server else []
    parts += [f", and serves {about.model}"] if about.model else []
    parts += [f" with {counted(len(about.features), 'input')}"] if about.features else []
    if trial:
        shapes = (f"{name} {list(array.shape[1:]) or ''}" for name, array in trial.answers.items())
        parts += [f". It answered a trial request with {', '.join(map(str.strip, shapes))}"]
        parts += [f", but not with the expected answers{trial.advice}"] if trial.is_wrong else []
    return "".join(parts) + "."


def _choices(table: Keys, data: Keys, wishes: Wishes) -> list[str]:
    """What was decided for the user, and bears on what a run will verify."""
    chosen = {key: table.get(key) for key in ("outputs", "max_batch", "named_columns")}
    chosen |= {key: data.get(key) for key in ("expected", "label", "columns", "text")}
    return [
        f"Set {assignment(key, value)}. {EXPLANATIONS[key]}"
        for key, value in chosen.items()
        if value is not None and key not in wishes.target | wishes.data
    ]
