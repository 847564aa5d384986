"""Signing advice on an audit, or a decision."""

import re
from pathlib import Path
from typing import get_args

from auditor.errors import InputError
from auditor.files import digest
from auditor.review.keys import Role, Signer, load_signer
from auditor.review.records import (
    Outcome,
    Signed,
    Statement,
    Subject,
    hashes_in,
    keep,
    now,
    signed_paths,
    standing,
    tidy,
    why_reason_is_needed,
)
from auditor.review.verifying import read_statements


def sign(
    folder: Path | str,
    role: Role,
    outcome: Outcome,
    reason: str = "",
    *,
    key: Path | str | Signer | None = None,
    name: str | None = None,
    passphrase: str = "",
    seen: str | None = None,
) -> Statement:
    """Sign as the officer, who advises, or as the controller, who decides.

    `seen` is what `state_of` gave when the signer read the audit.
    """
    folder, subject = Path(folder), Subject.of(Path(folder))
    if role not in get_args(Role) or outcome not in get_args(Outcome):
        raise InputError(
            "The role is officer or controller, and the outcome approve, conditions or reject."
        )
    if seen is not None and seen != state_of(folder):
        raise InputError(
            "The audit or its sign-off changed while you read it. Read it again, then sign."
        )
    _refuse_other_report(folder, subject)
    earlier, problems = read_statements(folder)
    if problems or any(each.subject.files != subject.files for each in earlier.values()):
        raise InputError(f"{folder} has changed since it was first signed. Run 'auditor verify'.")
    reason, advice = tidy(reason, "reason", False), standing(earlier.items(), "officer").values()
    if not reason and (why := why_reason_is_needed(role, outcome, subject.verdict, advice)):
        raise InputError(f"Give a reason, since {why}.")
    signer = (
        key
        if isinstance(key, Signer)
        else load_signer(Path(key) if key else None, name, passphrase)
    )
    statement = Statement(
        role=role,
        outcome=outcome,
        reason=reason,
        name=tidy(signer.name, "name"),
        key=signer.public,
        created=now(),
        subject=subject,
        follows=tuple(earlier),
    )
    keep(folder, Signed.by(signer, statement))
    return statement


def state_of(folder: Path) -> str:
    """Changes with the audit's files, and with each new signature."""
    return digest(hashes_in(folder), [path.name for path in signed_paths(folder)])


def _refuse_other_report(folder: Path, subject: Subject) -> None:
    fix = "Render it with 'auditor report', and read it."
    if "report.html" not in subject.files:
        raise InputError(f"{folder} has no report to sign. {fix}")
    stated = re.search(
        rb'name="results-sha256" content="(\w+)"', (folder / "report.html").read_bytes()
    )
    if stated and stated[1].decode() != subject.files["results.json"]:
        raise InputError(f"The report in {folder} was made from other results. {fix}")
