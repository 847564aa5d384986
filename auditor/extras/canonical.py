"""Canonical saliency maps (John et al., 2021): occlusion in a frame that all faces share."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor import team
from auditor.classifier.classifier import Classifier
from auditor.data.encoding import Array
from auditor.data.rows import Rows
from auditor.diagnostics.attention import FEWEST_IN_A_MAP, group_maps, published
from auditor.diagnostics.pixel_maps import covers, mean_fall
from auditor.extras.covering import covered_logits
from auditor.results import CanonicalMaps

CELLS = 12  # on each side of the common frame


@dataclass(frozen=True)
class Canonical:
    rows: Array  # among those given
    maps: Tensor  # (N, cells, cells): the fall in log-odds, in the common frame
    placed: Tensor  # the same on each image, (N, H, W)


def canonical_maps(classifier: Classifier, rows: Rows, count: int, seed: int) -> Canonical:
    """Of a sample of the rows. Without landmarks, they are taken as aligned."""
    sizes, points = rows.source.sizes[rows.places], rows.landmarks
    usable = np.arange(len(rows))
    if points is not None:
        points = (points * sizes[:, None, ::-1]) @ [1, 1j]  # in pixels, as complex numbers
        usable = np.flatnonzero(np.abs(points - points[:, :1]).max(1) > 0)
        template = mean_shape(points[usable] * (rows.shape[2] / sizes[usable, 1:]))
    chosen = np.sort(np.random.default_rng(seed).permutation(usable)[:count])
    height, width = rows.shape[1:]
    down, along = ((np.arange(side) + 0.5) / side for side in (height, width))
    patches = covers(CELLS)

    def one(row: int) -> tuple[Tensor, Tensor]:
        places = along * width + 1j * height * down[:, None]
        if points is not None:
            own = along * sizes[row, 1] + 1j * sizes[row, 0] * down[:, None]
            turn, shift = similarity(points[row], template)
            places = turn * own + shift
        # A border of cells that are never covered takes all that lies outside the frame.
        cell = [
            np.floor(CELLS * x).astype(int).clip(-1, CELLS) + 1
            for x in (places.imag / height, places.real / width)
        ]
        masks = F.pad(patches, (1, 1, 1, 1, 1, 0))[:, cell[0], cell[1]].bool()  # first, no cover
        (image,) = rows.originals(np.array([row]))[0].images
        scores = classifier.log_odds(covered_logits(classifier, image, masks))
        found = mean_fall(scores[0] - scores[1:], patches).relu()
        return found, F.pad(found, (1, 1, 1, 1))[cell[0], cell[1]]

    maps, placed = zip(*team.each(one, chosen.tolist(), "Covering faces"), strict=True)
    return Canonical(chosen, torch.stack(maps), torch.stack(placed))


def averaged(found: Canonical, side: Rows) -> CanonicalMaps:
    rows, points = side.only(found.rows), side.landmarks
    if rows.clusters.max() + 1 < FEWEST_IN_A_MAP:
        return CanonicalMaps(reason=f"fewer than {FEWEST_IN_A_MAP} subjects could be aligned")
    return CanonicalMaps(
        n=len(rows),
        landmarks=0 if points is None else points.shape[1],
        overall=published(found.maps.mean(0)),
        unaligned=() if points is None else published(found.placed.mean(0)),
        groups=tuple(group_maps(rows, found.maps)),
    )


def similarity(points: Array, target: Array) -> tuple[complex, complex]:
    """turn · points + shift is nearest to the target, where all are complex numbers."""
    centred = points - points.mean()
    turn = np.vdot(centred, target) / np.vdot(centred, centred)
    return turn, target.mean() - turn * points.mean()


def mean_shape(points: Array) -> Array:
    """(N, landmarks) -> their mean once aligned, at the usual place, size and angle."""
    centred = points - points.mean(1, keepdims=True)
    sizes = np.linalg.norm(centred, axis=1, keepdims=True)
    shape = np.linalg.svd(centred / sizes, full_matrices=False)[2][0]
    angle = np.angle(np.vdot(shape, (centred / sizes).mean(0)))
    return np.asarray(shape * np.exp(1j * angle) * np.median(sizes) + points.mean())
