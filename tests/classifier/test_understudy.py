import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from torch import nn

from auditor.classifier.decisions import Decisions
from auditor.classifier.loading import load_classifier
from auditor.classifier.understudy import doubt, errors, rechecked
from auditor.config import Model, load_config
from auditor.device import choose_device

IMAGES = torch.randint(256, (200, 3, 8, 8), generator=torch.Generator().manual_seed(0)).byte()


@given(st.integers(0, 999), st.integers(2, 5), st.sampled_from([None, 0.2, 0.7]))
def test_rechecking_restores_every_decision_at_a_small_cost(seed, classes, threshold):
    rng = np.random.default_rng(seed)
    model = Model(classes=list(range(classes)), positive=[0, 2][: classes - 1], threshold=threshold)
    logits = 3 * rng.normal(size=(3000, classes))
    exact, rough = softmax(logits, 1), softmax(logits + 0.01 * rng.normal(size=logits.shape), 1)
    asked = []
    found = rechecked(rough, lambda rows: asked.extend(rows) or exact[rows], np.zeros(4), model)
    assert (Decisions.of(found, model).predicted == Decisions.of(exact, model).predicted).all()
    assert len(asked) == len({*asked}) < 0.25 * len(exact)


def test_certain_rows_are_no_proof_of_a_small_error():
    rough, exact = (softmax(np.tile([0, gap], (16, 1)), 1) for gap in (60, 61))
    assert doubt(errors(rough, exact)) == np.inf


class Viewed(nn.Module):
    """It works only in the usual layout."""

    def forward(self, maps):
        return maps.view(len(maps), -1)


def large(flatten):
    layers = [
        nn.Conv2d(3, 512, 3, padding=1),
        nn.BatchNorm2d(512),
        nn.ReLU(),
        nn.Conv2d(512, 512, 3, padding=1),
    ]
    module = nn.Sequential(*layers, flatten, nn.Linear(512 * 64, 1)).eval()
    module[-1].bias.data -= module(IMAGES / 255).mean().item()  # so that many decisions are close
    config = load_config(
        {
            "model": {"classes": ["no", "yes"], "positive": "yes", "output": "logits"},
            "attributes": {"any": {"kind": "binary"}},
        }
    )
    return module, load_classifier(config, choose_device(), IMAGES[:16], module)


@pytest.mark.parametrize(("flatten", "is_copied"), [(nn.Flatten(), True), (Viewed(), False)])
def test_a_large_model_keeps_its_decisions_and_its_weights(flatten, is_copied):
    module, classifier = large(flatten)
    assert bool(classifier.understudy) == is_copied
    assert (classifier.decide(IMAGES).positive == (module(IMAGES / 255) > 0)[:, 0].numpy()).all()
    assert all(each.dtype == torch.float32 and each.is_contiguous() for each in module.parameters())
