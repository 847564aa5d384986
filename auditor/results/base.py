"""What all results are made of."""

from pathlib import Path
from typing import Literal, Self

import pydantic

from auditor.errors import InputError

Verdict = Literal["pass", "fail", "inconclusive"]


class Record(pydantic.BaseModel, frozen=True, allow_inf_nan=False):
    pass


class Estimate(Record, frozen=True):
    """A figure with its 95% interval, or else the reason why there is none."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


class Document(Record, frozen=True):
    """A record that is a JSON file, with a format number."""

    def save(self, path: Path) -> None:
        path.write_bytes((self.model_dump_json(indent=1) + "\n").encode())

    @classmethod
    def load(cls, path: Path | str) -> Self:
        try:
            return cls.model_validate_json(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            if first["loc"] == ("format",):
                problem = f"has format {first['input']!r}, from a later release. Upgrade to open it"
            else:
                place = ".".join(map(str, first["loc"])) or "the file"
                problem = f"is damaged, or of another kind ({place}: {first['msg']})"
            raise InputError(f"{path} {problem}.") from error
