"""Stock architectures: timm and Hugging Face models by hub name or folder, and torchvision's."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torchvision.transforms.functional import to_pil_image

from auditor.classifier.formats.weights import fine_tuned, read_states, save_weights, under_names
from auditor.classifier.network import Network, blaming, fingerprint
from auditor.errors import InputError, suggestion

MODEL_FILES = ["*config.json", "*.safetensors", "*.safetensors.index.json"]


def from_hub(name: str, weights: Path | None, key: str | None) -> Network:
    hub = _optional("huggingface_hub")
    with blaming(f"model.hub {name!r}", "Check the name, or download it and name its folder."):
        folder = hub.snapshot_download(name, allow_patterns=MODEL_FILES[: 1 if weights else None])
    network = from_folder(Path(folder), weights, key)
    return network if weights else replace(network, name=name)


def from_folder(folder: Path, weights: Path | None, key: str | None) -> Network:
    """A folder as the hub has it. `weights` replace its own, and may have other classes."""
    fix = "It needs config.json, its weights and, for transformers, preprocessor_config.json."
    with blaming(folder, fix):
        config = json.loads((folder / "config.json").read_bytes())
        load = _timm if "pretrained_cfg" in config and "model_type" not in config else _transformers
        network = load(folder, config, weights, key)
    files = sorted(folder.glob("*config.json"))

    def save_folder(module: nn.Module, parent: Path) -> dict[str, Path]:
        (copy := parent / "model").mkdir()
        if load is _timm:
            save_weights(module, copy)
        else:
            module.save_pretrained(copy)  # type: ignore[operator]
        for file in files:
            shutil.copyfile(file, copy / file.name)
        return {"path": copy}

    name, digest = (weights or folder.resolve()).name, fingerprint(files, network.module)
    return replace(
        network,
        name=name,
        digest=digest,
        files=() if weights else (*sorted(folder.glob("*.safetensors")), *files),
        save=save_weights if weights else save_folder,
    )


def from_torchvision(name: str, weights: Path, key: str | None) -> Network:
    if name not in (known := torchvision.models.list_models(torchvision.models)):
        raise InputError(f"torchvision has no architecture {name!r}. {suggestion(name, known)}")
    module = fine_tuned(lambda outputs: _torchvision(name, outputs), weights, key)
    return Network(
        module, weights.name, fingerprint([], module), {"channels": 3}, save=save_weights
    )


def architectures_like(weights: Path) -> Iterator[str]:
    """torchvision's architectures whose layers have the names and shapes of these weights."""
    states = read_states(weights).values()
    for name in torchvision.models.list_models(torchvision.models):
        with torch.device("cpu" if name.startswith("regnet") else "meta"):
            if name.startswith("regnet") and not any("trunk_output" in str([*s]) for s in states):
                continue
            wanted = _torchvision(name, 1000).state_dict()
        for state in (under_names(each, wanted) for each in states):
            body = list(wanted)[:-2]
            if state.keys() == wanted.keys() and all(
                state[k].shape == wanted[k].shape for k in body
            ):
                yield name
                break


def _torchvision(name: str, outputs: int) -> nn.Module:
    if name in ("googlenet", "inception_v3"):
        # Their pretrained forms rescale the input, which no weight gives away.
        options = {"init_weights": False, "transform_input": True}
        options |= {"aux_logits": name == "inception_v3"}
    else:
        options = {}
    module: nn.Module = torchvision.models.get_model(name, num_classes=outputs, **options)
    return module


def _timm(folder: Path, config: dict[str, Any], weights: Path | None, key: str | None) -> Network:
    timm = _optional("timm")
    source = f"local-dir:{folder}"
    if weights:
        module = fine_tuned(
            lambda count: timm.create_model(source, num_classes=count), weights, key
        )
    else:
        module = timm.create_model(source, pretrained=True)
    own = timm.data.resolve_model_data_config(module)
    transform, channels = timm.data.create_transform(**own), own["input_size"][0]
    defaults = {"size": own["input_size"][1:], "channels": channels}
    defaults |= {key: own[key] for key in ("mean", "std")}
    labels = () if weights else config.get("label_names") or ()
    return Network(
        module, "", "", defaults, lambda image: transform(to_pil_image(image)), tuple(labels)
    )


def _transformers(
    folder: Path, config: dict[str, Any], weights: Path | None, key: str | None
) -> Network:
    library, safe = _optional("transformers"), {"trust_remote_code": False}
    library.logging.disable_progress_bar()
    kind = library.AutoModelForImageClassification

    def build(count: int) -> Any:
        resized = library.AutoConfig.from_pretrained(folder, num_labels=count, **safe)
        return kind.from_config(resized, **safe)

    if weights:
        module = fine_tuned(build, weights, key)
    else:
        module, loaded = kind.from_pretrained(folder, output_loading_info=True, **safe)
        if loaded["missing_keys"]:
            raise InputError(
                f"{folder} lacks {min(loaded['missing_keys'])}, so part of the classifier would "
                "be random. Name a model that was trained to classify."
            )
    processor = library.AutoImageProcessor.from_pretrained(folder, **safe)

    def transform(image: Tensor) -> Tensor:
        pixels: Tensor = processor(to_pil_image(image), return_tensors="pt").pixel_values[0]
        return pixels

    channels = config.get("num_channels", 3)
    size = transform(torch.zeros(channels, 64, 64, dtype=torch.uint8)).shape[1:]
    defaults = {"size": tuple(size), "channels": channels}
    if getattr(processor, "do_normalize", False):
        defaults |= {"mean": tuple(processor.image_mean), "std": tuple(processor.image_std)}
    names = {} if weights else config.get("id2label", {})
    labels = tuple(names[index] for index in sorted(names, key=int))
    is_multi_label = not weights and config.get("problem_type") == "multi_label_classification"
    return Network(module, "", "", defaults, transform, labels, is_multi_label)


def _optional(library: str) -> Any:
    try:
        return import_module(library)
    except ImportError as error:
        raise InputError(
            f"This model needs {library}. Install it with: pip install timm transformers"
        ) from error
