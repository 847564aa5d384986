"""Reasons to refuse a model, and signs that it is set up wrongly."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.classifier.formats.factory import Function
from auditor.classifier.network import fingerprint
from auditor.classifier.outputs import as_probabilities
from auditor.config import Model, spelling
from auditor.data.encoding import Array
from auditor.data.images import Pictures
from auditor.errors import InputError, Problems, listing
from auditor.files import digest

SAMPLE = 16  # images to vet a model on
ROUNDING = 0.1  # the most that its batch may move a probability
LOW_ACCURACY = 0.05  # less than this above guessing
CLEARLY_BETTER = 0.1  # in accuracy


def vet(classifier: Classifier, images: Pictures) -> None:
    """Refuse a model that cannot take these images, or whose answers would mean nothing."""
    problems = Problems()
    with problems.noted():
        _refuse_other_labels(classifier)
    with problems.noted():
        _refuse_ambiguous(classifier, classifier.outputs(images))
    with problems.noted():
        _refuse_unsteady(classifier, images)
    problems.stop_if_any()
    if isinstance(classifier.network.module, Function):
        # Its weights are out of sight, so its answers to a fixed pattern stand in for them.
        rng = torch.Generator().manual_seed(0)
        pattern = torch.randint(256, (4, len(images[0]), 4, 4), generator=rng).byte()
        pattern = torch.nn.functional.interpolate(pattern, images[0].shape[1:])
        answers = [f"{each:.4g}" for each in classifier.outputs(pattern).flatten().tolist()]
        classifier.digest = digest(classifier.network.digest, answers)


def doubts_about_accuracy(
    decisions: Decisions, labels: Array | None, settings: Model
) -> Iterator[str]:
    if labels is None:
        return
    count = len(settings.classes)
    confusion = np.zeros((count, count))
    np.add.at(confusion, (labels, decisions.predicted), 1)
    seen = confusion.sum(1) > 0
    if seen.sum() < 2:
        return
    recalls = confusion / confusion.sum(1, keepdims=True).clip(1)
    accuracy, chance = recalls.trace() / seen.sum(), 1 / seen.sum()
    if accuracy < chance + LOW_ACCURACY:
        yield (
            f"The model's balanced accuracy is {accuracy:.0%}, and guessing gives {chance:.0%}. "
            "Check the order of its classes and its normalisation."
        )
    # A little of each class, so that outputs that are never chosen keep their places.
    outputs, order = linear_sum_assignment(confusion.T + 1e-3 * np.eye(count), maximize=True)
    gain = (confusion[order, outputs].sum() - confusion.trace()) / len(labels)
    moved = 1 - (order == outputs)[decisions.predicted].mean()
    is_clear = gain > max(CLEARLY_BETTER, 3 * np.sqrt(moved / len(labels)))
    if is_clear and recalls[order, outputs].sum() / seen.sum() > accuracy + CLEARLY_BETTER:
        yield (
            f"The model would be right on {gain:.0%} more of the images if its classes were in "
            f"the order {listing([settings.classes[each] for each in order], 20)}. "
            "Check model.classes."
        )


def _refuse_other_labels(classifier: Classifier) -> None:
    network, settings = classifier.network, classifier.settings
    if network.is_multi_label and not settings.head:
        raise InputError(
            f"{network.name} is a multi-label model. Pick one output as model.head: "
            f"{listing(map(repr, network.labels))}."
        )
    own, given = ([*map(spelling, names)] for names in (network.labels, settings.classes))
    if not settings.head and own != given and sorted(own) == sorted(given):
        raise InputError(
            f"{network.name} names its outputs {listing(network.labels, 20)}. "
            "List model.classes in that order."
        )


def _refuse_ambiguous(classifier: Classifier, outputs: Tensor) -> None:
    as_probabilities(outputs, classifier.settings, classifier.name)
    if "output" in classifier.settings.model_fields_set or outputs.min() < 0 or outputs.max() > 1:
        return
    sum_to_one = np.allclose(outputs.sum(1).numpy(), 1, atol=1e-3)
    if sum_to_one or (outputs.shape[1] == 1 and outputs.max() > outputs.min()):
        raise InputError(
            f"The outputs of {classifier.name} {'add up to 1' if sum_to_one else 'lie from 0 to 1'}"
            '. Under [model], say what they are: output = "probabilities" or "logits".'
        )


def _refuse_unsteady(classifier: Classifier, images: Pictures) -> None:
    module = classifier.network.module
    state = fingerprint([], module)
    half, settings = len(images) // 2, classifier.settings
    first, again, apart = (
        as_probabilities(outputs, settings, classifier.name)
        for outputs in (
            classifier.outputs(images),
            classifier.outputs(images, seed=1),
            torch.cat([classifier.outputs(images[:half]), classifier.outputs(images[half:])]),
        )
    )
    # Dynamic quantisation and half precision round by the batch.
    classifier.one_by_one = bool((first - apart).abs().max() > 1e-3)
    if (first - again).abs().max() > 1e-4 or (first - apart).abs().max() > ROUNDING:
        raise InputError(
            f"{classifier.name} gives different scores for the same image, so a flip would mean "
            "nothing. Turn off dropout, batch statistics and random augmentation: call "
            "model.eval() before exporting it."
        )
    if fingerprint([], module) != state:
        raise InputError(
            f"{classifier.name} changes its own weights as it runs. Call model.eval() before "
            "exporting it."
        )
