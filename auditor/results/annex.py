"""Pictures of people, and figures for single images: pictures.json. All of it is personal data."""

from typing import Annotated, Literal

from pydantic import Field

from auditor.results.base import Document, Record

Png = Annotated[str, Field(pattern=r"^data:image/png;base64,[A-Za-z0-9+/=]+$")]


class Picture(Record, frozen=True):
    image: Png
    decision: str
    score: float
    heat: Png | None = None
    is_silent: bool = False  # its heat map has no signal


class Gallery(Record, frozen=True):
    """Pairs of a real image and its edit."""

    test: str
    typical: tuple[tuple[Picture, Picture], ...]
    strongest: tuple[tuple[Picture, Picture], ...]


class Strip(Record, frozen=True):
    """Real images."""

    title: str
    pictures: tuple[Picture, ...]


class Annex(Document, frozen=True):
    format: Literal[1] = 1
    galleries: tuple[Gallery, ...]
    effects: dict[str, dict[int, float]]  # by attribute, and by row of the table
    portraits: dict[int, Picture]  # of a few of those rows
    strips: tuple[Strip, ...] = ()
