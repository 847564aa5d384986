import numpy as np
import pytest
import timm
import torch
import torchvision
from pytorch_grad_cam import GradCAM, GradCAMPlusPlus
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch import nn

from auditor import InputError, load_config
from auditor.classifier.loading import load_classifier
from auditor.config import DiagnosticSettings
from auditor.device import Device, repeatable
from auditor.diagnostics.gradcam import channel_weights, combine, grad_cam
from auditor.diagnostics.saliency import Saliency

pytestmark = pytest.mark.filterwarnings("ignore")

INPUTS = torch.rand(5, 3, 32, 32, generator=torch.Generator().manual_seed(0))
IMAGES = (255 * INPUTS).byte()


def cnn(outputs=3):
    with repeatable():
        stages = [(nn.Conv2d(a, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(True)) for a in (3, 8)]
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, outputs)
    head[2].weight.data *= 20
    return nn.Sequential(*stages[0], *stages[1], *head).eval()


def vit():
    with repeatable():
        module = torchvision.models.VisionTransformer(32, 8, 2, 2, 16, 16, num_classes=3)
        nn.init.normal_(module.heads.head.weight)
    return module.eval()


def scaled(maps):
    maps = maps - maps.amin((1, 2), keepdim=True)
    return (maps / (1e-7 + maps.amax((1, 2), keepdim=True))).numpy()


def test_the_worked_example():
    activations = torch.tensor([[[[1.0, 0], [0, 1]], [[0, 3], [1, 0]]]])
    gradients = torch.tensor([[[[1, 0.5], [-0.5, 0]], [[0.25, 0.25], [0.25, -1]]]])
    assert channel_weights(activations, gradients, True)[0] == pytest.approx([5 / 12, 1 / 4])
    assert channel_weights(activations, gradients, False)[0] == pytest.approx([1 / 4, -1 / 16])
    expected = np.array([[5 / 12, 3 / 4], [1 / 4, 5 / 12]])
    assert combine(activations, gradients, True)[0].numpy() == pytest.approx(expected)


@pytest.mark.parametrize(("peer", "plus_plus"), [(GradCAMPlusPlus, True), (GradCAM, False)])
def test_it_agrees_with_pytorch_grad_cam(peer, plus_plus):
    module = cnn()
    ours = grad_cam(module, INPUTS, 1, plus_plus=plus_plus)
    theirs = peer(module, [module[5]])(INPUTS, [ClassifierOutputTarget(1)] * 5)
    assert ours.layer == "5 (ReLU)"
    assert not ours.is_empty.any()
    assert scaled(ours.maps) == pytest.approx(theirs, abs=2e-3)


def test_a_vit_is_read_at_its_last_blocks_first_norm():
    module = vit()
    ours = grad_cam(module, INPUTS, 1, plus_plus=False)

    def patches(tokens):
        return tokens[:, 1:].unflatten(1, (4, 4)).permute(0, 3, 1, 2)

    peer = GradCAM(module, [module.encoder.layers[-1].ln_1], patches)
    assert ours.layer == "encoder.layers.encoder_layer_1.ln_1 (LayerNorm)"
    assert scaled(ours.maps) == pytest.approx(
        peer(INPUTS, [ClassifierOutputTarget(1)] * 5), abs=2e-3
    )


@pytest.mark.parametrize(
    ("name", "options", "layer"),
    [
        ("test_resnet", {}, "layer4"),
        ("test_convnext", {}, "norm_pre"),
        ("test_vit", {"img_size": 64}, "blocks.5.norm1"),
        ("swin_tiny_patch4_window7_224", {"img_size": 64, "depths": (1, 1, 1, 1)}, "norm"),
    ],
)
def test_the_layer_is_found_in_stock_networks(name, options, layer):
    inputs = nn.functional.interpolate(INPUTS[:2], 64)
    assert grad_cam(timm.create_model(name, **options), inputs, 0).layer.split()[0] == layer


def test_frozen_weights_and_an_in_place_relu_change_nothing_and_the_module_is_left_alone():
    plain, awkward = cnn(), cnn().requires_grad_(False).train()
    plain[5].inplace = False
    expected = grad_cam(plain, INPUTS, 0, layer="4").maps
    with torch.no_grad():
        assert grad_cam(awkward, INPUTS, 0, layer="4").maps.allclose(expected)
    assert awkward.training
    assert not any(each._forward_hooks for each in awkward.modules())
    assert all(each.grad is None for each in plain.parameters())


def test_a_model_that_needs_the_usual_layout_gives_the_same_maps():
    viewing = cnn()
    viewing[0].register_forward_pre_hook(lambda _, given: given[0].view(-1).view(given[0].shape))
    assert grad_cam(viewing, INPUTS, 1).maps.allclose(grad_cam(cnn(), INPUTS, 1).maps, atol=1e-5)


def test_a_single_logit_explains_the_other_class_by_its_negative():
    one, two = cnn(1), cnn(2)
    two[-1].weight.data = torch.cat([-one[-1].weight.data, one[-1].weight.data])
    for target in (0, 1):
        assert grad_cam(one, INPUTS, target).maps.allclose(grad_cam(two, INPUTS, target).maps)


def test_a_map_without_evidence_is_flagged_and_a_wrong_layer_is_named():
    module = cnn()
    module[-1].weight.data[0] = -1
    assert grad_cam(module, INPUTS, 0).is_empty.all()
    with pytest.raises(InputError, match="no spatial layer 'last'"):
        grad_cam(module, INPUTS, 0, layer="last")


def saliency(model=None, images=IMAGES, **entries):
    entries = {"classes": [*"abc"], "positive": "b"} | entries
    config = load_config({"model": entries, "attributes": {"x": {"kind": "binary"}}})
    classifier = load_classifier(config, Device("cpu", False), images, model)
    return Saliency(classifier, images, images.shape[1:], DiagnosticSettings())


@pytest.mark.parametrize("build", [cnn, vit])
@pytest.mark.parametrize("file", ["m.onnx", "m.pt2"])
def test_exported_models_give_the_modules_maps(build, file, tmp_path):
    module, path = build(), tmp_path / file
    if file == "m.onnx":
        torch.onnx.export(module, (INPUTS[:2],), path, verbose=False)
    else:
        torch.export.save(torch.export.export(module, (INPUTS[:2],)), path)
    exported, expected = saliency(path=path), saliency(module).see(IMAGES).maps
    assert exported.method == {cnn: "grad-cam++", vit: "grad-cam"}[build]
    assert expected.max() > 0
    assert exported.see(IMAGES).maps.allclose(expected, atol=1e-3 * expected.max())
    assert exported.layer.look(INPUTS)[1].allclose(module(INPUTS), atol=1e-4)


def test_occlusion_stands_in_and_finds_the_cue_where_it_is_in_the_uncropped_image():
    images = torch.zeros(4, 1, 32, 64, dtype=torch.uint8)
    images[..., 12:16, 40:44] = 255

    def model(inputs):
        return (inputs.flatten(1).numpy() > 0.5).sum(1) - 20.0

    found = saliency(model, images, classes=["a", "b"], resize=32, size=[32, 32])
    row, column = np.unravel_index(found.see(images).maps[0].argmax(), (32, 64))
    assert found.method == "occlusion"
    assert "Occlusion stands in" in found.note
    assert (12 <= row < 16, 40 <= column < 44) == (True, True)
