import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from auditor import InputError
from auditor.classifier.decisions import Decisions
from auditor.classifier.factory import load_classifier
from auditor.classifier.module import ModuleClassifier
from auditor.config import Model
from auditor.device import Device

IMAGES = torch.randint(256, (40, 1, 8, 8), generator=torch.Generator().manual_seed(0)).byte()
BRIGHT = (IMAGES.float().mean((1, 2, 3)) > 127.5).numpy()


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(20 * (images.mean((1, 2, 3)) - 0.5))


def decide(module, **entries):
    settings = Model(**{"classes": ["dark", "bright"], "positive": "bright"} | entries)
    classifier = ModuleClassifier(module, settings, "model")
    classifier.check(IMAGES[:4])
    return Decisions.of(classifier.probabilities(IMAGES), settings)


@pytest.mark.parametrize(
    ("function", "output"),
    [
        (lambda logit: logit[:, None], "logits"),
        (lambda logit: logit.sigmoid(), "probabilities"),
        (lambda logit: torch.stack([-logit, logit], 1) / 2, "logits"),
        (lambda logit: torch.stack([0 * logit, logit], 1).softmax(1), "probabilities"),
    ],
)
def test_every_form_of_output_gives_the_same_decisions(function, output):
    decisions = decide(Function(function), output=output)
    assert (decisions.positive == BRIGHT).all()
    assert decisions.score == pytest.approx(decide(Function(lambda logit: logit)).score, abs=1e-6)


def test_the_first_class_can_be_the_positive_one():
    assert (decide(Function(lambda logit: logit), positive="dark").positive != BRIGHT).all()


def test_a_threshold_applies_to_the_positive_classes_together():
    probabilities = np.array([[0.4, 0.35, 0.25], [0.6, 0.1, 0.3]])
    entries = {"classes": ["a", "b", "c"], "positive": ["b", "c"]}
    assert list(Decisions.of(probabilities, Model(**entries)).positive) == [0, 0]
    assert list(Decisions.of(probabilities, Model(**entries, threshold=0.5)).predicted) == [1, 0]


def test_size_mean_and_std_are_applied():
    seen, module = [], Function(lambda logit: logit)
    module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    decide(module, size=[16, 12], mean=[0.5] * 3, std=[0.25] * 3)
    assert seen[-1].shape == (40, 3, 16, 12)
    assert seen[-1].mean().item() == pytest.approx(
        (IMAGES.numpy().mean() / 255 - 0.5) / 0.25, abs=0.02
    )


@pytest.mark.parametrize(
    ("module", "entries", "message"),
    [
        (Function(lambda logit: logit + torch.randn_like(logit)), {}, "different scores"),
        (Function(lambda logit: logit * torch.nan), {}, "NaN"),
        (Function(lambda logit: torch.stack([logit] * 3, 1)), {}, "3 outputs"),
        (Function(lambda logit: logit - 9), {"output": "probabilities"}, "not probabilities"),
        (Function(lambda logit: torch.stack([logit, -logit], 1).sigmoid()), {}, "add up to 1"),
        (nn.Conv2d(3, 2, 8), {}, "fails on images of shape"),
    ],
)
def test_an_unusable_model_is_refused(module, entries, message):
    with pytest.raises(InputError, match=message):
        decide(module, **entries)


def test_a_borrowed_module_is_returned_unchanged():
    module = nn.Sequential(nn.BatchNorm2d(1), nn.Dropout().eval(), nn.Conv2d(1, 2, 8))
    decide(module)
    assert [each.training for each in module] == [True, False, True]
    assert module[0].num_batches_tracked == 0


def test_a_factory_loads_its_weights_or_says_why_not(tmp_path):
    (tmp_path / "nets.py").write_text(
        "from torch import nn\ndef build(): return nn.Conv2d(1, 2, 8)"
    )
    weights = {"weight": torch.zeros(2, 1, 8, 8), "bias": torch.tensor([0.0, 9.0])}

    def load(factory, weights):
        save_file(weights, tmp_path / "w.safetensors")
        settings = Model(
            factory=factory, weights=tmp_path / "w.safetensors", classes=[0, 1], positive=1
        )
        return load_classifier(settings, tmp_path, Device("cpu", False))

    assert load("nets.py:build", weights).probabilities(IMAGES)[:, 1].min() > 0.99
    with pytest.raises(InputError, match="lacks bias"):
        load("nets.py:build", {"weight": weights["weight"]})
    with pytest.raises(InputError, match="Did you mean 'build'"):
        load("nets.py:biuld", weights)


def test_a_model_that_squeezes_takes_a_single_image():
    classifier = ModuleClassifier(
        Function(torch.squeeze), Model(classes=[0, 1], positive=1), "model"
    )
    assert classifier.probabilities(IMAGES[:1]).shape == (1, 2)
