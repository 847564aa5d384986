"""The tests again, on a Factor-VAE's edits; and how well its latents keep the attributes apart."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from auditor.bias.assessment import Assessor
from auditor.bias.scoring import decide_edits
from auditor.checkpoints import Checkpoint
from auditor.classifier.classifier import Classifier
from auditor.config.sections import ExtraSettings
from auditor.counterfactual.model import balancing_weights
from auditor.counterfactual.store import Store
from auditor.counterfactual.vae.generator import VaeGenerator
from auditor.data.encoding import Array
from auditor.data.rows import Rows
from auditor.device import batches
from auditor.diagnostics.lanes import chance_of_truth
from auditor.diagnostics.latent_scores import LatentScores, factor_codes, score_latents, varies
from auditor.files import digest
from auditor.probes.probe import Probe
from auditor.results import Opinion, SecondOpinion, TestResult

SCORED_ROWS = 600
IN_USE = 0.1  # the least spread of a latent's mean; one that is unused stays at the prior's
SET_SIZE = 3


def second_opinion(
    store: Store,
    classifier: Classifier,
    assessor: Assessor,
    findings: Sequence[TestResult],
    settings: ExtraSettings,
) -> SecondOpinion:
    dataset, vae = store.dataset, stored_vae(store, settings)
    second = store.with_generator(vae)
    with second.edits(dataset.tests) as all_edits:
        afters = decide_edits(classifier, dataset.audited, assessor.before, all_edits)
        seconds = [assessor.assess(*x) for x in zip(dataset.tests, all_edits, afters, strict=True)]
    rows, boxes = dataset.audited.only(dataset.audited.sample(SCORED_ROWS)), dataset.fitting.boxes
    in_use, scores = vae_scores(vae, second.model.judge, rows, store.seed)
    return SecondOpinion(
        n=len(rows),
        tests=tuple(map(_opinion, findings, seconds)),
        boxes=0 if boxes is None else np.isfinite(boxes).all((1, 2)).sum(),
        latents=in_use,
        is_crowded=not scores or scores.is_crowded,
        scores=scores.figures if scores else (),
    )


def stored_vae(store: Store, settings: ExtraSettings) -> VaeGenerator:
    rows = store.dataset.fitting
    vae = VaeGenerator(rows, store.device, store.seed)

    def fit(checkpoint: Checkpoint) -> dict[str, Tensor]:
        weights = balancing_weights(store.scm, rows.attributes)
        vae.fit(weights, rows.boxes, settings, store.effort, checkpoint / "vae")
        return dict(vae.state_dict())

    boxed = None if rows.boxes is None else [settings.box_weight, rows.boxes.tolist()]
    vae.load_state_dict(store.kept(f"vae-{digest(settings.labelled, boxed)[:12]}", fit))
    return vae


def vae_scores(
    vae: VaeGenerator, judge: Probe, rows: Rows, seed: int
) -> tuple[int, LatentScores | None]:
    """How many latents are in use, and their UC, CG, IRS and DCI. The judge reads the images."""
    exact = vae.latents_of(rows)
    is_used = exact.std(0) > IN_USE
    codes = {
        name: x for name, column in rows.attributes.items() if varies(x := factor_codes(column))
    }
    if min(len(codes), int(is_used.sum())) < 2:
        return int(is_used.sum()), None
    names, factors = list(codes), np.column_stack(list(codes.values()))
    parts = batches(len(rows), rows.shape[1] * rows.shape[2])
    residuals = [rows.images[part] - 255 * vae.decode(exact[part]) for part in parts]

    def chance(factor: int, latents: Array) -> Array:
        moved, read = exact.masked_scatter(is_used, torch.tensor(latents).float()), []
        for part, residual in zip(parts, residuals, strict=True):
            edited = (255 * vae.decode(moved[part]) + residual).round().clamp(0, 255).byte()
            read.append(judge.read(edited).values[names[factor]])
        return chance_of_truth(rows.attributes[names[factor]], np.vstack(read))

    latents = exact[:, is_used].double().numpy()
    return latents.shape[1], score_latents(latents, factors, SET_SIZE, lambda _: chance, seed)


def _opinion(first: TestResult, second: TestResult) -> Opinion:
    doubts = tuple(check.reason for check in second.checks if check.passed is False)
    readings = {("pass",): "agrees", ("fail",): "agrees", ("fail", "pass"): "contradicts"}
    reading = readings.get(tuple(sorted({first.verdict, second.verdict})), "not settled")
    ends = [(each.bias.low or 0, each.bias.high or 0) for each in (first, second)]
    if (
        min(high for _, high in ends)
        < -first.tolerance
        < first.tolerance
        < max(low for low, _ in ends)
    ):
        reading = "contradicts"  # both fail, in opposite directions
    return Opinion(
        test=second.name,
        verdict=second.verdict,
        counted=second.generator_bias,
        doubts=doubts,
        reading="unreliable" if doubts else reading,  # type: ignore[arg-type]
    )
