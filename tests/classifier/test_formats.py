import argparse
import json
import pickle
import zipfile

import numpy as np
import onnx
import pytest
import timm
import torch
import torchvision
import transformers
from safetensors.torch import save_file
from torch import nn
from torchvision.transforms.functional import to_pil_image

from auditor import InputError, load_config
from auditor.classifier.formats.zoo import architectures_like
from auditor.classifier.loading import load_classifier
from auditor.device import Device

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = torch.Generator().manual_seed(0)
IMAGES = (
    torch.rand(11, 3, 1, 1, generator=RNG) * torch.rand(11, 3, 20, 24, generator=RNG) * 255
).byte()
NETS = """
from torch import nn
from layers import stage

def build():
    return nn.Sequential(*stage(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2))
"""
LAYERS = """
from torch import nn

def stage():
    return nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout()
"""


def load(folder, model=None, images=IMAGES, **entries):
    entries = {"classes": ["a", "b"], "positive": "b"} | {
        key: folder / value if key in ("path", "weights") else value
        for key, value in entries.items()
    }
    if "factory" in entries:
        entries["factory"] = str(folder / entries["factory"])
    config = load_config({"model": entries, "attributes": {"x": {"kind": "binary"}}})
    return load_classifier(config, Device("cpu", False), images, model)


@pytest.fixture
def network(tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    (tmp_path / "layers.py").write_text(LAYERS)
    module = load(tmp_path, factory="nets.py:build").network.module.eval()
    module[-1].weight.data *= 30
    return module


class ChannelsLast(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, images):
        return self.inner(images.permute(0, 3, 1, 2) / (255 if images.dtype == torch.uint8 else 1))


class Squeezed(ChannelsLast):
    def forward(self, images):
        return self.inner(images).squeeze()


def example(count):
    return (IMAGES[:count] / 255,)


def as_onnx(module, inputs, folder, **options):
    torch.onnx.export(module, inputs, folder / "m.onnx", verbose=False, **options)
    return {"path": "m.onnx"}


def with_side_file(module, folder):
    as_onnx(module, example(2), folder, dynamic_shapes=({0: "batch"},))
    model = onnx.load(folder / "m.onnx")
    onnx.save(
        model, folder / "m.onnx", save_as_external_data=True, location="side", size_threshold=200
    )
    return {"path": "m.onnx"}


def as_exported(module, folder, count=3, **options):
    torch.export.save(torch.export.export(module, example(count), **options), folder / "m.pt2")
    return {"path": "m.pt2"}


def as_script(module, folder, finish=lambda script: script.train()):
    finish(torch.jit.script(module)).save(folder / "m.pt")
    return {"path": "m.pt"}


def as_weights(content, folder):
    torch.save(content, folder / "m.pth")
    return {"factory": "nets.py:build", "weights": "m.pth"}


def as_safetensors(module, folder):
    save_file(module.state_dict(), folder / "m.safetensors")
    return {"factory": "nets.py:build", "weights": "m.safetensors"}


def as_checkpoint(module, folder):
    content = {
        "epoch": 3,
        "best": np.float64(0.9),
        "args": argparse.Namespace(rate=0.1),
        "optimizer": torch.optim.Adam(module.parameters()).state_dict(),
        "state_dict": {f"module.{key}": each for key, each in module.state_dict().items()},
    }
    return as_weights(content, folder)


FORMATS = {
    "onnx with a fixed batch": lambda net, folder: as_onnx(net, example(4), folder),
    "onnx in NHWC": lambda net, folder: as_onnx(
        ChannelsLast(net).eval(), (IMAGES[:1].permute(0, 2, 3, 1).contiguous(),), folder
    ),
    "onnx with a side file": with_side_file,
    "pt2 with a fixed batch": as_exported,
    "pt2 with a bounded batch": lambda net, folder: as_exported(
        net, folder, dynamic_shapes=({0: torch.export.Dim("batch", min=2, max=4)},)
    ),
    "pt2 with any batch": lambda net, folder: as_exported(
        net, folder, dynamic_shapes=({0: torch.export.Dim("batch")},)
    ),
    "torchscript": as_script,
    "frozen torchscript": lambda net, folder: as_script(net, folder, torch.jit.freeze),
    "pt2 that squeezes": lambda net, folder: as_exported(Squeezed(net), folder, 1),
    "safetensors": as_safetensors,
    "state dict": lambda net, folder: as_weights(net.state_dict(), folder),
    "checkpoint": as_checkpoint,
    "lightning": lambda net, folder: as_weights(
        {"state_dict": nn.ModuleDict({"model": net}).state_dict()}, folder
    ),
    "function": lambda net, folder: {"model": lambda images: net(images).numpy()},
    "lists": lambda net, folder: {"model": lambda images: net(images).tolist()},
    "dict": lambda net, folder: {"model": lambda images: {"extra": images, "logits": net(images)}},
    "tuple": lambda net, folder: {"model": lambda images: (images, net(images)), "head": 1},
    "one head of several": lambda net, folder: {
        "model": lambda images: net(images).softmax(1)[:, [0, 0, 1]],
        "head": 2,
        "output": "probabilities",
    },
}


@pytest.mark.parametrize("name", FORMATS)
def test_the_same_network_gives_the_same_scores_in_every_format(network, tmp_path, name):
    expected = network(IMAGES / 255).softmax(1).detach().numpy()
    classifier = load(tmp_path, **FORMATS[name](network, tmp_path))
    assert np.ptp(expected[:, 1]) > 0.1
    assert classifier.probabilities(IMAGES) == pytest.approx(expected, abs=1e-5)
    assert classifier.probabilities(IMAGES[:1]) == pytest.approx(expected[:1], abs=1e-5)


class Trap:
    """Leaves a file behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize(
    "save", [torch.save, lambda trap, path: path.write_bytes(pickle.dumps(trap))]
)
@pytest.mark.parametrize(
    "entries", [{"path": "m.pt"}, {"factory": "nets.py:build", "weights": "m.pt"}]
)
def test_a_pickle_is_never_run(network, tmp_path, save, entries):
    save(Trap(tmp_path / "ran"), tmp_path / "m.pt")
    with pytest.raises(InputError, match=r"never opened.*torch\.export\.save"):
        load(tmp_path, **entries)
    assert not (tmp_path / "ran").exists()


def test_a_pickle_inside_an_exported_program_is_never_run(network, tmp_path):
    as_exported(network, tmp_path)
    torch.save(Trap(tmp_path / "ran"), tmp_path / "trap")
    with (
        zipfile.ZipFile(tmp_path / "m.pt2") as old,
        zipfile.ZipFile(tmp_path / "n.pt2", "w") as new,
    ):
        for name in old.namelist():
            is_example = "sample_inputs" in name
            new.writestr(name, (tmp_path / "trap").read_bytes() if is_example else old.read(name))
    with pytest.raises(InputError, match="Weights only load failed"):
        load(tmp_path, path="n.pt2")
    assert not (tmp_path / "ran").exists()


def test_the_hash_covers_side_files_neighbours_and_hidden_weights(network, tmp_path):
    def hashes():
        ways = {"path": "m.onnx"}, {"factory": "nets.py:build"}, {"model": lambda x: network(x)}
        return np.array([load(tmp_path, **entries).digest for entries in ways])

    with_side_file(network, tmp_path)
    first = hashes()
    assert (hashes() == first).all()
    (tmp_path / "side").write_bytes(bytes(4) + (tmp_path / "side").read_bytes()[4:])
    (tmp_path / "layers.py").write_text(LAYERS + "# changed")
    network[-1].bias.data += 0.1
    assert (hashes() != first).all()


def test_two_models_with_a_neighbour_of_one_name_keep_their_own(network, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "nets.py").write_text(NETS)
    (other / "layers.py").write_text(LAYERS.replace("ReLU", "Tanh"))
    assert isinstance(load(other, factory="nets.py:build").network.module[2], nn.Tanh)


def test_a_checkpoint_with_two_networks_has_to_be_told_which(network, tmp_path):
    averaged = {key: each * 0 + 1 for key, each in network.state_dict().items()}
    entries = as_weights({"model": network.state_dict(), "ema": averaged}, tmp_path)
    with pytest.raises(InputError, match="several sets of weights: model, ema"):
        load(tmp_path, **entries)
    assert load(tmp_path, **entries, weights_key="ema").probabilities(IMAGES) == pytest.approx(0.5)


def test_weights_that_do_not_fit_are_refused(network, tmp_path):
    state = network.state_dict()
    del state["0.bias"]
    with pytest.raises(InputError, match=r"lacks 0\.bias"):
        load(tmp_path, **as_weights(state, tmp_path))
    with pytest.raises(InputError, match="weights, but no network"):
        load(tmp_path, path="m.pth")
    with pytest.raises(InputError, match="Did you mean 'build'"):
        load(tmp_path, factory="nets.py:biuld")


@pytest.mark.parametrize(("count", "dropout"), [(4, True), (4, False), (1, False)])
def test_a_program_exported_in_training_mode_is_refused(network, tmp_path, count, dropout):
    network.train()[3].train(dropout)
    with pytest.raises(InputError, match=r"model\.eval\(\)"):
        load(tmp_path, **as_exported(network, tmp_path, count))


def test_a_torchvision_architecture_takes_its_classes_from_the_weights(tmp_path):
    module = torchvision.models.mobilenet_v3_small(num_classes=2).eval()
    torch.save(module.state_dict(), tmp_path / "m.pth")
    assert list(architectures_like(tmp_path / "m.pth")) == ["mobilenet_v3_small"]
    entries = {"architecture": "mobilenet_v3_small", "weights": "m.pth", "size": [32, 32]}
    classifier = load(tmp_path, **entries, resize=40, interpolation="bicubic")
    assert classifier.network.module.classifier[3].weight.equal(module.classifier[3].weight)
    steps = torchvision.transforms.Resize(40, 3), torchvision.transforms.CenterCrop(32)
    expected = torchvision.transforms.Compose(steps)(IMAGES / 255).clamp(0, 1)
    assert classifier.prepare(IMAGES).allclose(expected, atol=1e-5)


@pytest.fixture
def timm_folder(tmp_path):
    module = timm.create_model("test_resnet", num_classes=2).eval()
    timm.models._hub.save_for_hf(module, tmp_path / "timm", safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    inputs = torch.stack([transform(to_pil_image(image)) for image in IMAGES])
    return module, inputs


def test_a_timm_model_runs_with_its_own_preprocessing(timm_folder, tmp_path, monkeypatch):
    module, inputs = timm_folder
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path / "timm")
    for entries in ({"path": "timm"}, {"hub": "timm/test"}):
        assert load(tmp_path, **entries).outputs(IMAGES).float().allclose(module(inputs), atol=1e-5)
    module.reset_classifier(1)
    save_file(module.state_dict(), tmp_path / "tuned.safetensors")
    tuned = load(tmp_path, hub="timm/test", weights="tuned.safetensors", output="logits")
    assert tuned.outputs(IMAGES).float().allclose(module(inputs), atol=1e-5)


@pytest.fixture
def vit(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "image_size": 32, "patch_size": 8}
    config = transformers.ViTConfig(
        **sizes, num_hidden_layers=1, num_attention_heads=2, id2label={0: "b", 1: "a"}
    )
    module = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(
        size={"height": 32, "width": 32}, image_mean=[0.3] * 3
    )
    for part in (module, processor):
        part.save_pretrained(tmp_path / "vit")
    return module, processor([to_pil_image(image) for image in IMAGES], return_tensors="pt")


def test_a_hugging_face_model_runs_with_its_own_preprocessing_and_labels(vit, tmp_path):
    module, inputs = vit
    logits = module(**inputs).logits.detach().double()
    assert (
        load(tmp_path, path="vit", classes=["b", "a"]).outputs(IMAGES).allclose(logits, atol=1e-5)
    )
    with pytest.raises(InputError, match="names its outputs b, a"):
        load(tmp_path, path="vit")

    config = json.loads((tmp_path / "vit/config.json").read_text())
    config["problem_type"] = "multi_label_classification"
    (tmp_path / "vit/config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="multi-label"):
        load(tmp_path, path="vit", classes=["b", "a"])
    one = load(tmp_path, path="vit", head="a", output="logits")
    assert one.probabilities(IMAGES)[:, 1] == pytest.approx(logits[:, 1].sigmoid(), abs=1e-5)


def test_a_backbone_without_a_trained_head_is_refused(vit, tmp_path):
    vit[0].vit.save_pretrained(tmp_path / "vit")
    with pytest.raises(InputError, match="would be random"):
        load(tmp_path, path="vit")


def test_a_model_that_takes_bytes_takes_no_normalisation(network, tmp_path):
    with pytest.raises(InputError, match="takes uint8"):
        load(tmp_path, **FORMATS["onnx in NHWC"](network, tmp_path), std=1 / 255)
