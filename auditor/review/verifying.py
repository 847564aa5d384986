"""Whether an audit is still what was signed, and by whom."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pydantic

from auditor.errors import InputError
from auditor.files import file_digest
from auditor.results import Results
from auditor.review.keys import Trusted, read_trust
from auditor.review.records import (
    RECEIPT,
    Signed,
    Statement,
    Subject,
    hashes_in,
    signed_paths,
    standing,
    why_reason_is_needed,
)

DECIDED = {"approve": "approved", "conditions": "approved with conditions", "reject": "rejected"}
ADVISED = {
    "approve": "advises release",
    "conditions": "advises release with conditions",
    "reject": "advises against release",
}


@dataclass(frozen=True)
class Signature:
    statement: Statement
    signer: str | None  # as the verifier knows them; None if the key is not trusted for the role
    is_replaced: bool
    overrules: bool

    @property
    def summary(self) -> str:
        said = self.statement
        who = self.signer or f"{said.name} (not a trusted key)"
        what = (ADVISED if said.role == "officer" else DECIDED)[said.outcome]
        return f"{who}, as {said.role}, {what}" + ", departing from the advice" * self.overrules


@dataclass(frozen=True)
class Verification:
    signatures: tuple[Signature, ...]
    problems: tuple[str, ...]
    status: str

    @property
    def is_valid(self) -> bool:
        return bool(self.signatures) and not self.problems

    @property
    def is_approved(self) -> bool:
        return self.is_valid and self.status in (DECIDED["approve"], DECIDED["conditions"])


def verify(
    folder: Path | str,
    trust: Iterable[Path | str] = (),
    *,
    model: Iterable[Path | str] = (),
    includes: Iterable[str] = (),
) -> Verification:
    """Check the signatures against the keys in the `trust` files, by default the user's own list.

    Each `model` file must be one that was audited. `includes` are receipts of signatures that
    must be there, which is the only way to tell that the newest was not deleted.
    """
    folder, model = Path(folder), list(model)
    for path in (path for path in model if not Path(path).exists()):
        raise InputError(f"{path} does not exist.")
    if not signed_paths(folder):
        Results.load(folder / "results.json")  # a wrong folder is bad input, and no mismatch
    return verified(
        folder, read_trust(map(Path, trust), outside=folder), [*map(Path, model)], [*includes]
    )


def verified(
    folder: Path,
    trusted: Sequence[Trusted],
    model: Sequence[Path] = (),
    includes: Sequence[str] = (),
) -> Verification:
    statements, problems = read_statements(folder)
    # Signing in the wrong role is a slip, and the signer's next, proper record voids it.
    proper = {name: each for name, each in statements.items() if _known(each, trusted)}
    void = {
        name
        for name, each in statements.items()
        if name not in proper
        and any(name in x.follows and x.key == each.key for x in proper.values())
    }
    counted = [(name, each) for name, each in statements.items() if name not in void]
    advice, decisions = (standing(counted, role) for role in ("officer", "controller"))
    problems += [
        f"The signature with the receipt {receipt} is gone."
        for receipt in includes
        if receipt.strip() not in (name[:RECEIPT] for name in statements)
    ]
    signatures = []
    for name, each in statements.items():
        seen = standing(((x, statements[x]) for x in each.follows if x in statements), "officer")
        known = _known(each, trusted)
        if not known and name not in void:
            problems.append(
                f"{each.name} used a key that you do not trust for the {each.role}: {each.key}"
            )
        if not {*each.follows} <= statements.keys():
            problems.append(f"A record that {each.name} saw before signing is gone or changed.")
        why = why_reason_is_needed(each.role, each.outcome, each.subject.verdict, seen.values())
        if why and not each.reason:
            problems.append(f"{each.name} gives no reason, though {why}.")
        problems += _changes(folder, each.subject)
        overrules = each.role == "controller" and any(
            x.outcome != each.outcome for x in seen.values()
        )
        signer = (known[0].name or each.name) if known else None
        signatures.append(Signature(each, signer, name not in advice | decisions, overrules))
    problems += _other_models(folder, model)
    status = "does not verify" if problems else _status(advice, decisions)
    return Verification(tuple(signatures), tuple(dict.fromkeys(problems)), status)


def read_statements(folder: Path) -> tuple[dict[str, Statement], list[str]]:
    """The authentic ones by id, and what is wrong with the others."""
    statements, problems = {}, []
    for path in signed_paths(folder):
        try:
            signed = Signed.load(path)
            if not signed.is_authentic:
                raise InputError(f"{path.name} was changed after it was signed.")
            statements[signed.id] = Statement.model_validate(signed.statement)
        except InputError as error:
            problems.append(str(error))
        except pydantic.ValidationError:
            problems.append(f"{path.name} holds no advice or decision.")
    return statements, problems


def _known(statement: Statement, trusted: Sequence[Trusted]) -> list[Trusted]:
    return [x for x in trusted if x.key == statement.key and x.role in (None, statement.role)]


def _status(advice: dict[str, Statement], decisions: dict[str, Statement]) -> str:
    if not decisions:
        return "awaiting a decision" if advice else "not signed"
    outcome, *others = {each.outcome for each in decisions.values()}
    is_unanswered = any(
        name not in decision.follows and each.outcome != outcome
        for decision in decisions.values()
        for name, each in advice.items()
    )
    return "awaiting a new decision" if others or is_unanswered else DECIDED[outcome]


def _changes(folder: Path, signed: Subject) -> Iterator[str]:
    files = hashes_in(folder)
    for name in signed.files | files:
        if name not in files:
            yield f"{name} is missing."
        elif name not in signed.files:
            yield f"{name} was added after signing."
        elif files[name] != signed.files[name]:
            yield f"{name} has changed since it was signed."
    if files.get("results.json") in (None, signed.files.get("results.json")):
        return
    try:
        current = Subject.of(folder)
    except InputError:
        return
    for name, value in signed.hashes.items():
        if current.hashes.get(name) != value:
            yield f"The results are for another {name} than was signed."
    for name in signed.tolerances | current.tolerances:
        was, now = (each.tolerances.get(name, "no test") for each in (signed, current))
        if was != now:
            yield f"The tolerance of “{name}” went from {was} to {now}."
    if current.verdict != signed.verdict:
        yield f"The verdict went from {signed.verdict} to {current.verdict}."


def _other_models(folder: Path, given: Sequence[Path]) -> Iterator[str]:
    """Each audited file must be among those given, or lie in or beside the first under its name."""
    if not given:
        return
    audited = Results.load(folder / "results.json").provenance.model_files
    if not audited:
        yield "The audit records no file of the model, so none can be checked."
    hashes = {path: file_digest(path) for path in given if path.is_file()}
    strangers = [path for path in hashes if hashes[path] not in audited.values()]
    yield from (f"{path} is not the model that was audited." for path in strangers)
    home = given[0] if given[0].is_dir() else given[0].parent
    for name, value in () if strangers else audited.items():
        near = home / Path(name).name
        if value not in hashes.values() and not (near.is_file() and file_digest(near) == value):
            yield f"The model's {name} is changed or not in {home}. If it is elsewhere, name it."
