import numpy as np
import pytest
import torch
from torch import nn

from auditor import InputError
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.classifier.formats.factory import from_memory
from auditor.classifier.vetting import doubts_about_accuracy, vet
from auditor.config import Model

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
    classifier = Classifier(from_memory(module), settings)
    vet(classifier, IMAGES[:16])
    return classifier.decide(IMAGES)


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
        (nn.Conv2d(3, 2, 8), {}, "on images of shape"),
        (Function(lambda logit: logit.sigmoid()), {}, "lie from 0 to 1"),
        (Function(lambda logit: logit + len(logit) / 8 - 1), {}, "different scores"),
        (Function(lambda logit: (logit, logit)), {}, "several outputs: 0, 1"),
        (Function(lambda logit: logit), {"head": 1}, "no such output"),
        (Function(lambda logit: None), {}, "one row for each image"),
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


def test_a_model_that_squeezes_takes_a_single_image():
    classifier = Classifier(from_memory(Function(torch.squeeze)), Model(classes=[0, 1], positive=1))
    assert classifier.probabilities(IMAGES[:1]).shape == (1, 2)


def test_images_of_several_sizes_keep_their_order():
    classifier = Classifier(from_memory(Function(lambda x: x)), Model(classes=[0, 1], positive=1))
    mixed = [image.repeat(1, 1 + row % 3 // 2, 1) for row, image in enumerate(IMAGES)]
    assert (classifier.decide(mixed).positive == BRIGHT).all()


def test_a_partly_wrong_order_of_classes_is_named():
    settings, labels = Model(classes=[*"abcd"], positive="a"), np.arange(400) % 4
    right, swapped = (
        Decisions.of(np.eye(4)[labels][:, x], settings) for x in ([0, 1, 2, 3], [0, 2, 1, 3])
    )
    assert not list(doubts_about_accuracy(right, labels, settings))
    assert "order a, c, b, d" in next(doubts_about_accuracy(swapped, labels, settings))


@pytest.mark.parametrize(
    ("function", "head"),
    [(lambda x: [-x, x, 0 * x], 1), (lambda x: (torch.stack([x, -x], 1),), 0)],
)
def test_a_head_is_the_same_output_whatever_the_batch_size(function, head):
    settings = Model(classes=[0, 1], positive=1, head=head)
    classifier = Classifier(from_memory(Function(function)), settings)
    for count in range(1, 5):
        expected = decide(Function(lambda logit: logit)).score[:count]
        assert classifier.decide(IMAGES[:count]).score == pytest.approx(expected)


def test_a_model_that_rounds_by_the_batch_sees_one_image_at_a_time():
    scores = decide(Function(lambda logit: logit + 0.1 * (logit - logit.max()))).score
    assert scores == pytest.approx(decide(Function(lambda logit: logit)).score)
