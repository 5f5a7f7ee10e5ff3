"""`conformance --accept`: today's failures become the target file's known deviations."""

import codecs
import shutil
import sys
import tomllib
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date
from pathlib import Path

from harness._util.atomic import replacing
from harness._util.text import sanitize
from harness._util.toml_text import assignment, statements
from harness.errors import HarnessError
from harness.results.conformance import ConformanceReport, Result
from harness.suite.check import Subject
from harness.suite.runner.catalog import all_checks, check_files
from harness.target import Known, Target
from harness.target.file import known_in

_REASON_CHARACTERS = 160


def run_accepting(
    targets: Sequence[Target],
    run: Callable[[Sequence[Target]], ConformanceReport],
    *,
    quoting: bool = True,
) -> ConformanceReport:
    """Run, write the failures down, and run again to show that the files now pass.

    What comes out differently the second time is marked intermittent. With `quoting`, a reason
    repeats the failure's message.
    """
    for target in targets:
        if left_out := target.overrides.left_out:
            raise HarnessError(
                f"--accept must see all of {target.argument}, but --url leaves out {left_out[0]}; "
                "write the addresses as ${NAME} in the file instead"
            )
    report = run(targets)
    for intermittent in (False, True):
        outcomes = {result.outcome for result in report.results}
        if report.trouble or "error" in outcomes or any(result.outage for result in report.results):
            _tell("Accepted nothing from this run, since it did not reach a clean end.")
            break
        if any(result.is_beyond_excuse for result in report.results):
            _tell("Accepted nothing from this run, since no [[known]] excuses a dead model.")
            break
        if "failed" not in outcomes:
            break
        for target in targets:
            _accept(target, report.results, intermittent, quoting)
        targets = list(map(_with_current_known, targets))  # One target may extend another.
        _tell("Running again with these known deviations.")
        report = run(targets)
    return report


def _tell(line: str) -> None:
    print(sanitize(line), file=sys.stderr)


def _accept(target: Target, results: Sequence[Result], intermittent: bool, quoting: bool) -> None:
    assert target.file is not None
    own = [result for result in results if result.target == target.name]
    # A base is never edited, since other targets rely on it.
    fixed = set(target.known) - set(known_in(target.file, inherited=False))
    retired, added = revise(target, own, intermittent=intermittent, quoting=quoting, fixed=fixed)
    if retired or added:
        rewrite(target.file, retired, added)
    for verb, entries in (("retired", retired), ("accepted", added)):
        for known in entries:
            place = " ".join(filter(None, (known.check, known.endpoint, known.case)))
            _tell(f"{target.file}: {verb} {place}" + " (intermittent)" * known.intermittent)


def _with_current_known(target: Target) -> Target:
    assert target.file is not None
    return target.model_copy(update={"known": known_in(target.file, inherited=True)})


def revise(
    target: Target,
    results: Sequence[Result],
    *,
    intermittent: bool = False,
    quoting: bool = True,
    fixed: Collection[Known] = (),
) -> tuple[list[Known], list[Known]]:
    """The entries to retire and those to add, for none of the target's results to fail.

    An entry in `fixed` stays. Where it no longer holds, an intermittent entry overrides it.
    """
    checks = {check.id: check for check in all_checks(check_files([target]))}
    subjects = [subject for check in checks.values() for subject in check.subjects(target)]
    by_place = {(result.check, result.endpoint, result.case): result for result in results}

    def result_of(subject: Subject) -> Result | None:
        return by_place.get((_check_id(subject), subject.endpoint.name, subject.case))

    retired, added = [], []
    for known in target.known:
        named = [(s, result_of(s)) for s in subjects if s.is_named_by(known)]
        healed = [s for s, result in named if result and result.outcome == "failed"]
        unmatched = any(
            result.outcome == "failed"
            and (result.check, result.known) == (known.check, known.reason)
            and (result.endpoint, result.case) == (known.endpoint or "", known.case or "")
            for result in results
        )
        if not (healed or unmatched) or (known.intermittent and named):
            continue
        if known in fixed:
            why = f"Not seen on {date.today()}: {known.reason}"
            added += [_entry(subject, subjects, why, True) for subject in healed]
            if not healed and known.check in checks:
                added.append(known.model_copy(update={"reason": why, "intermittent": True}))
            continue
        retired.append(known)
        for subject, result in named if healed else ():  # keep the part that still holds
            if result is None or result.outcome == "known":
                added.append(_entry(subject, subjects, known.reason, False))
            elif intermittent and result.outcome == "failed":
                added.append(_entry(subject, subjects, known.reason, True))
    for subject in subjects:
        if (result := result_of(subject)) and result.outcome == "failed" and not result.known:
            reason = f"Accepted on {date.today()}"
            if result.listed:
                reason = result.listed
            elif quoting and result.message:
                reason += ": " + result.message.splitlines()[0][:_REASON_CHARACTERS]
            added.append(_entry(subject, subjects, reason, intermittent))
    return retired, list(dict.fromkeys(added))


def _check_id(subject: Subject) -> str:
    return subject.check.id if subject.check else ""


def _entry(subject: Subject, subjects: Sequence[Subject], why: str, intermittent: bool) -> Known:
    """One that names this subject and no other."""
    has_cases = any(other.case for other in subjects if other.check is subject.check)
    return Known(
        check=_check_id(subject),
        endpoint=subject.endpoint.name,
        case=subject.case if has_cases else None,
        reason=why,
        intermittent=intermittent,
    )


def rewrite(file: Path, retired: Sequence[Known], added: Sequence[Known]) -> None:
    """Comment out the retired entries and append the others. Every other byte stays."""
    file, before = file.resolve(), known_in(file, inherited=False)
    saved = file.read_bytes()
    text, lines = saved.decode("utf-8-sig"), []
    entries = iter(before)
    is_top, is_retired = True, False
    for piece in statements(text):
        keys, is_header = list(tomllib.loads(piece)), piece.lstrip().startswith("[")
        if is_header:
            is_top, is_retired = False, keys == ["known"] and next(entries) in retired
        is_inline = is_top and keys == ["known"]
        if is_inline:  # known = [...] cannot be followed by [[known]], so its entries move
            added = [*(known for known in before if known not in retired), *added]
        if keys and (is_retired or is_inline):
            piece = "# " + piece[:-1].replace("\n", "\n# ") + piece[-1]
        lines.append(piece)
    newline = "\r\n" if "\r\n" in text else "\n"
    lines += [] if text.endswith("\n") else [newline]
    lines += [line + newline for known in added for line in _table(known)]
    mark = codecs.BOM_UTF8 if saved.startswith(codecs.BOM_UTF8) else b""
    with replacing(file) as draft:
        draft.write_bytes(mark + "".join(lines).encode())
        shutil.copymode(file, draft)
        known_in(draft, inherited=False)


def _table(known: Known) -> Iterator[str]:
    yield from ("", "[[known]]")
    keys = known.model_dump(exclude_defaults=True)
    for key in sorted(keys, key=lambda key: key == "reason"):
        yield assignment(key, keys[key])
