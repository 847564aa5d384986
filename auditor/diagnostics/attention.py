"""Where the model finds its evidence: by group, and before and after each test's edit."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.bias.group_metrics import as_levels
from auditor.bias.resampling import Resampler, interval
from auditor.config import Test
from auditor.counterfactual.edits import Edits
from auditor.data.encoding import Array
from auditor.data.rows import Rows
from auditor.diagnostics.saliency import Saliency, Seen
from auditor.results import EditAttention, Estimate, Grid, GroupMap

CELLS = 16  # of a published map, on its longer side
FEWEST_IN_A_MAP = 20  # subjects, for it to show nobody in particular
MOST_LEVELS = 8
REGION = 0.25  # of an edit's largest change
DRAWN = 1.25  # times the attention that the same place had, and than its area would get


def sample_size(saliency: Saliency, rows: Rows, tests: int = 0) -> int:
    """For the real images, or for each of so many tests. Fewer, where each map takes longer."""
    size = saliency.classifier.prepare.settings.size or rows.shape[1:]
    passes = 50 if saliency.method == "occlusion" else 1
    affordable = 1000 * min(1, (128**2 / math.prod(size)) ** 0.75) / passes**0.75
    return int(max(affordable / max(2 * tests, 5), 24) if tests else max(affordable, 60))


def see_rows(saliency: Saliency, rows: Rows, chosen: Array, edits: Edits | None = None) -> Seen:
    """`chosen` rise, and have an edit if `edits` are given."""
    parts = [saliency.see(edits.of(x) if edits else x.images) for x in rows.originals(chosen)]
    features = [part.features for part in parts if part.features is not None]
    return Seen(torch.cat([part.maps for part in parts]), torch.cat(features) if features else None)


def group_maps(rows: Rows, maps: Tensor) -> Iterator[GroupMap]:
    for name, column in rows.columns.items():
        levels = as_levels(column)
        for level in levels.cat.categories:
            members = (levels == level).to_numpy()
            is_common = level in levels.value_counts().index[:MOST_LEVELS]
            if is_common and len({*rows.clusters[members]}) >= FEWEST_IN_A_MAP:
                mean = published(maps[members.tolist()].mean(0))
                yield GroupMap(attribute=name, value=level, n=members.sum(), mean=mean)


def edit_attention(
    saliency: Saliency, rows: Rows, test: Test, edits: Edits | None, size: int, seed: int
) -> EditAttention:
    eligible = edits.eligible(test, rows) if edits else np.empty(0, int)
    slots = np.sort(np.random.default_rng(seed).permutation(eligible)[:size])
    if not edits or len({*rows.clusters[edits.rows[slots]]}) < FEWEST_IN_A_MAP:
        reason = f"fewer than {FEWEST_IN_A_MAP} subjects are eligible"
        return EditAttention(test=test.name, n=len(slots), reason=reason)
    chosen = edits.rows[slots]
    region = edited_region(rows.images[chosen], edits.images[slots], saliency.size)
    if not region.any():
        return EditAttention(test=test.name, n=len(slots), reason="the edits change no pixels")
    real, edited = (see_rows(saliency, rows, chosen, each).maps for each in (None, edits))
    resampler = Resampler(rows.only(chosen).clusters, seed)

    def share(maps: Tensor) -> Estimate:
        masses = torch.stack([(maps * region).sum((1, 2)), maps.sum((1, 2))], 1).double().numpy()
        if not masses[:, 1].any():
            return Estimate(reason="no signal")
        inside, whole = resampler.sums(masses / masses.max())
        return interval(masses[:, 0].sum() / masses[:, 1].sum(), inside / whole.clip(1e-12), 0)

    before, after, area = share(real), share(edited), float(region.mean())
    less, more = sorted([before, after], key=lambda each: each.estimate or 0)
    return EditAttention(
        test=test.name,
        n=len(slots),
        area=area,
        before=before,
        after=after,
        is_drawn=(more.low or 0) > DRAWN * max(area, less.estimate or 0),
        region=published(region.mean(0)),
        real=published(real.mean(0)),
        edited=published(edited.mean(0)),
    )


def edited_region(real: Tensor, edited: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, rows, columns): 1 where an image changed much, or near there."""
    change = (edited.float() - real).abs().mean(1, keepdim=True)
    window = 2 * (max(size) // 24) + 1
    change = F.adaptive_avg_pool2d(change, size)
    change = F.avg_pool2d(change, window, 1, window // 2, count_include_pad=False)[:, 0]
    return (change > (REGION * change.amax((1, 2), keepdim=True)).clamp(min=1)).float()


def published(mean: Tensor) -> Grid:
    scale = min(1, CELLS / max(mean.shape))
    height, width = (max(1, round(side * scale)) for side in mean.shape)
    cells = F.adaptive_avg_pool2d(mean[None], (height, width))[0]
    return tuple(tuple(float(f"{cell:.3g}") for cell in row) for row in cells.tolist())
