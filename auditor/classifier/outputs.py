"""What a model returns, as one number for each class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.classifier.network import Network
from auditor.config import Model, spelling
from auditor.errors import InputError, listing, suggestion


def chosen_outputs(
    returned: Any, count: int, network: Network, head: Sequence[int | str]
) -> Tensor:
    """(count, outputs). `head` picks one of several tensors, then one column, or either alone."""
    steps, name = list(head), network.name
    while parts := _parts(returned, count, has_head=bool(steps)):
        # A lone number picks a column of a lone tensor.
        is_column = len(parts) == len(steps) == 1 and isinstance(steps[0], int)
        if steps and steps[0] in parts and not is_column:
            returned = parts[steps.pop(0)]
        elif len(parts) == 1 or "logits" in parts:
            returned = parts.get("logits", next(iter(parts.values())))
        else:
            raise InputError(
                f"{name} returns several outputs: {listing(map(repr, parts))}. "
                "Name the one to audit as model.head."
            )
    try:
        outputs = returned if isinstance(returned, Tensor) else torch.tensor(np.asarray(returned))
    except (TypeError, ValueError):
        outputs = torch.empty(0, 0)
    if not outputs.numel() or count not in (1, *outputs.shape[:1]):
        raise InputError(
            f"{name} returns a {type(returned).__name__} without one row for each image. "
            "Make it return logits or probabilities, (N, classes)."
        )
    outputs = outputs.reshape(count, -1)
    for step in steps:
        outputs = outputs[:, _column(step, outputs.shape[1], network), None]
    return outputs


def as_logits(outputs: Tensor, settings: Model) -> Tensor:
    """(N, classes), whose softmax gives the probabilities."""
    if settings.output == "probabilities":
        return _both_sides(outputs).clamp(min=1e-12).log()
    return F.pad(outputs, (1, 0)) if outputs.shape[1] == 1 else outputs


def as_probabilities(outputs: Tensor, settings: Model, name: str) -> Tensor:
    count, classes = outputs.shape[1], len(settings.classes)
    if count != classes and (count, classes) != (1, 2):
        raise InputError(
            f"{name} has {count} outputs, but model.classes lists {classes}. List one class for "
            "each output, or two for a single one. For a multi-label model, pick one as model.head."
        )
    if not outputs.isfinite().all():
        raise InputError(f"{name} returns NaN or infinity. Check its weights and model.std.")
    if settings.output == "logits":
        return as_logits(outputs, settings).softmax(1)
    if outputs.min() < 0 or outputs.max() > 1 + 1e-6:
        raise InputError(
            f"{name} returns values from {outputs.min():.3g} to {outputs.max():.3g}, "
            'which are not probabilities. Use output = "logits".'
        )
    if count > 1 and not np.allclose(outputs.sum(1).numpy(), 1, atol=0.02):
        raise InputError(
            f"The probabilities of {name} do not add up to 1. For a multi-label model, pick one "
            "output as model.head."
        )
    return _both_sides(outputs)


def _both_sides(chances: Tensor) -> Tensor:
    return torch.cat([1 - chances, chances], 1) if chances.shape[1] == 1 else chances


def _parts(returned: Any, count: int, has_head: bool) -> dict[int | str, Any]:
    """The tensors in a dict, a tuple or a list. A list with a row for each image is one output."""
    if isinstance(returned, Mapping):
        return dict(returned)
    if hasattr(returned, "_asdict"):
        return dict(returned._asdict())
    if (
        not isinstance(returned, tuple | list)
        or not returned
        or not getattr(returned[0], "shape", ())
    ):
        return {}
    are_rows = isinstance(returned, list) and len(returned) == count and not has_head
    return {} if are_rows and len(returned[0].shape) == 1 else dict(enumerate(returned))


def _column(step: int | str, count: int, network: Network) -> int:
    labels = [spelling(label) for label in network.labels]
    if isinstance(step, str) and spelling(step) in labels:
        return labels.index(spelling(step))
    if isinstance(step, str) or step >= count:
        hint = (
            suggestion(step, network.labels) if labels else f"Use a number from 0 to {count - 1}."
        )
        raise InputError(f"model.head is {step!r}, and {network.name} has no such output. {hint}")
    return step
