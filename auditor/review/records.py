"""What reviewers leave beside an audit. Each record has a file, so none overwrites another."""

import base64
import json
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from cryptography.exceptions import InvalidSignature

from auditor.errors import InputError
from auditor.files import REVIEWS, SIGNED, digest, file_digest, write_whole, writing_to
from auditor.results import Document, Record, Results
from auditor.review.keys import Role, Signer, public_key

Outcome = Literal["approve", "conditions", "reject"]
# The annex is left out, so that it can be deleted.
COVERED = ("results.json", "report.html", "report.pdf", "report.md", "report.junit.xml")
CONTEXT = b"counterfactual-auditor review 1\n"  # so that no other signature can pass for one
RECEIPT = 16  # characters of an id
MOST_LETTERS = 20_000


class Subject(Record, frozen=True):
    """What is signed. The files settle the rest, which is kept to name what changed in them."""

    files: dict[str, str]
    hashes: dict[str, str]
    tolerances: dict[str, float]
    verdict: str

    @classmethod
    def of(cls, folder: Path) -> "Subject":
        results = Results.load(folder / "results.json")
        return cls(
            files=hashes_in(folder),
            hashes=results.provenance.hashes,
            tolerances={test.name: test.tolerance for test in results.tests},
            verdict=results.verdict,
        )


class Statement(Record, frozen=True):
    """The officer's advice, or the controller's decision."""

    role: Role
    outcome: Outcome
    reason: str
    name: str
    key: str
    created: str
    subject: Subject
    follows: tuple[str, ...]  # the ids of the signed records that the signer saw

    @property
    def receipt(self) -> str:
        return digest(self.model_dump(mode="json"))[:RECEIPT]


class Signed(Document, frozen=True):
    format: Literal[1] = 1
    statement: dict[str, Any]  # as it was signed, whatever fields a later release adds
    signature: str

    @classmethod
    def by(cls, signer: Signer, statement: Statement) -> "Signed":
        content = statement.model_dump(mode="json")
        signature = base64.b64encode(signer.key.sign(_message(content))).decode()
        return cls(statement=content, signature=signature)

    @property
    def id(self) -> str:
        return digest(self.statement)

    @property
    def is_authentic(self) -> bool:
        """Whether the key that it names signed it. Whose key that is, only the verifier knows."""
        if not (key := public_key(str(self.statement.get("key")))):
            return False
        try:
            key.verify(base64.b64decode(self.signature), _message(self.statement))
        except (InvalidSignature, ValueError):
            return False
        return True


class Comment(Document, frozen=True):
    format: Literal[1] = 1
    name: str
    test: str | None  # None for the audit as a whole
    text: str
    created: str
    results_hash: str


def hashes_in(folder: Path) -> dict[str, str]:
    return {name: file_digest(folder / name) for name in COVERED if (folder / name).is_file()}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def tidy(text: str, what: str, is_needed: bool = True) -> str:
    text = text.replace("\r\n", "\n").strip()
    if is_needed and not text:
        raise InputError(f"The {what} is empty.")
    if len(text) > MOST_LETTERS:
        raise InputError(f"The {what} is over the limit of {MOST_LETTERS:,} characters.")
    return text


def keep(folder: Path, record: Signed | Comment) -> Path:
    ending = SIGNED if isinstance(record, Signed) else ".comment.json"
    path = folder / REVIEWS / f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(4)}{ending}"
    with writing_to(folder):
        path.parent.mkdir(exist_ok=True)
        write_whole(path, (record.model_dump_json(indent=1) + "\n").encode())
    return path


def add_comment(folder: Path, name: str, text: str, test: str | None = None) -> Comment:
    source = folder / "results.json"
    if test is not None and test not in (each.name for each in Results.load(source).tests):
        raise InputError(f"The audit has no test named {test!r}.")
    name, text = tidy(name, "name"), tidy(text, "comment")
    comment = Comment(
        name=name, test=test, text=text, created=now(), results_hash=file_digest(source)
    )
    keep(folder, comment)
    return comment


def comments_in(folder: Path) -> tuple[list[Comment], list[str]]:
    """The comments, and what is wrong with any that cannot be read."""
    comments, problems = [], []
    for path in sorted((folder / REVIEWS).glob("*.comment.json")):
        try:
            comments.append(Comment.load(path))
        except InputError as error:
            problems.append(str(error))
    return comments, problems


def signed_paths(folder: Path) -> list[Path]:
    return sorted((folder / REVIEWS).glob(f"*{SIGNED}"))


def standing(statements: Iterable[tuple[str, Statement]], role: Role) -> dict[str, Statement]:
    """By id, those that nothing replaces: later advice by the same key, or any later decision."""
    own = {name: each for name, each in statements if each.role == role}
    return {
        name: each
        for name, each in own.items()
        if not any(
            name in x.follows and (role == "controller" or x.key == each.key) for x in own.values()
        )
    }


def why_reason_is_needed(
    role: Role, outcome: Outcome, verdict: str, advice: Iterable[Statement]
) -> str | None:
    if role == "controller" and any(each.outcome != outcome for each in advice):
        return "the decision departs from the officer’s advice"
    if outcome == "conditions":
        return "the conditions have to be stated"
    if outcome == "approve" and verdict != "pass":
        return f"the audit’s verdict is “{verdict}”"
    return None


def _message(statement: dict[str, Any]) -> bytes:
    return CONTEXT + json.dumps(statement, sort_keys=True, separators=(",", ":")).encode()
