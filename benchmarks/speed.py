"""Times the auditor beside its peers, in one run.

TRUTH is the known-truth scorer's folder, with baseline/ and data/ beside it. CASES is where its
worlds are written. AUDITOR_PRECISION=float32 turns bfloat16 off for the peers too.
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
import timm
import torch
from fairlearn import metrics
from generator_race import race, timed
from known_truth import build_world, cases_argument, truth_argument
from PIL import Image
from pytorch_grad_cam import GradCAMPlusPlus
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from torch.utils.data import DataLoader
from torchvision import transforms

import auditor
from auditor.bias.group_metrics import GroupTable
from auditor.bias.resampling import Resampler
from auditor.bias.scoring import decide_real
from auditor.classifier.decisions import Decisions
from auditor.classifier.loading import load_classifier
from auditor.classifier.vetting import SAMPLE
from auditor.data.dataset import load_dataset
from auditor.device import choose_device
from auditor.diagnostics.gradcam import grad_cam

NORMAL = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
TAUGHT, SCORED, MAPPED = 300, 4000, 256  # faces


class Faces(torch.utils.data.Dataset):
    def __init__(self, folder, names):
        self.files = [folder / name for name in names]
        self.prepare = transforms.Compose([transforms.ToTensor(), transforms.Normalize(**NORMAL)])

    def __len__(self):
        return len(self.files)

    def __getitem__(self, row):
        return self.prepare(Image.open(self.files[row]).convert("RGB"))


def faces_and_resnet(truth, folder):
    """FairFace's JPEG files, and a pretrained ResNet-18 with a head that is fitted to them."""
    table = pd.read_csv(truth.parent / "data/fairface/labels.csv").head(TAUGHT + SCORED)
    zipfile.ZipFile(truth.parent / "data/fairface/images.zip").extractall(folder, table.file)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    with torch.no_grad():
        features = torch.cat([*map(network, DataLoader(Faces(folder, table.file[:TAUGHT]), 8))])
    head = LogisticRegression(max_iter=1000).fit(features, table.gender[:TAUGHT])
    network.reset_classifier(2)
    network.fc.weight.data = torch.tensor(head.coef_ * [[-0.5], [0.5]]).float()
    network.fc.bias.data = torch.tensor(head.intercept_ * [-0.5, 0.5]).float()
    return table.assign(split=np.where(table.index < TAUGHT, "train", "test")), network.eval()


def scoring(truth, cases):
    with tempfile.TemporaryDirectory() as folder:
        table, network = faces_and_resnet(truth, Path(folder))
        config = auditor.load_config(
            {
                "data": {"images": folder, "image": "file", "split": "split"},
                "model": {"classes": ["Female", "Male"], "positive": "Male", **NORMAL},
                "attributes": {"race": {"kind": "categorical"}},
            }
        )

        def ours():
            rows = load_dataset(config, table=table).audited
            classifier = load_classifier(config, choose_device(), rows.some_images(SAMPLE), network)
            return decide_real(classifier, rows).predicted

        @torch.inference_mode()
        def theirs(batch):
            loader = DataLoader(Faces(Path(folder), table.file[TAUGHT:]), batch)
            return torch.cat([network(inputs).argmax(1) for inputs in loader]).numpy()

        seconds, decisions = timed(ours)
        for batch in (32, 8):
            peer, wanted = timed(theirs, batch)
            remark = f"{(decisions != wanted).sum()} of {SCORED} decisions differ"
            yield f"Scoring, beside batches of {batch}", SCORED, seconds, peer, remark


def heat_maps(truth, cases):
    with tempfile.TemporaryDirectory() as folder:
        table, network = faces_and_resnet(truth, Path(folder))
        inputs = next(iter(DataLoader(Faces(Path(folder), table.file), MAPPED)))
    network.fc.weight.data *= 100  # the peer's epsilon suppresses gradients under 0.001
    seconds, found = timed(grad_cam, network, inputs, 1)
    low, high = found.maps.amin((1, 2), True), found.maps.amax((1, 2), True)
    scaled, drawer = (found.maps - low) / (high - low), GradCAMPlusPlus(network, [network.layer4])

    def theirs(batch):
        parts = inputs.split(batch)
        return np.vstack([drawer(part, [ClassifierOutputTarget(1)] * len(part)) for part in parts])

    for batch in (32, 8):
        peer, maps = timed(theirs, batch)
        remark = f"largest difference {np.abs(scaled.numpy() - maps).max():.4f}"
        yield f"Grad-CAM++, beside batches of {batch}", MAPPED, seconds, peer, remark


def group_metrics(truth, cases):
    rng, count = np.random.default_rng(0), 10_000
    groups = pd.DataFrame({"group": pd.Categorical(rng.choice(list("abcd"), count))})
    labels = rng.integers(2, size=count)
    decided = np.where(rng.random(count) < 0.8, labels, 1 - labels)
    rates = metrics.selection_rate, metrics.true_positive_rate, metrics.false_positive_rate
    wanted = {"accuracy": accuracy_score} | {rate.__name__: rate for rate in rates}

    def ours():
        decisions, resampler = Decisions(decided, decided, decided), Resampler(np.arange(count))
        table = GroupTable(decisions, labels, [False, True], resampler)
        return table.overall(), list(table.by_group(groups))

    seconds, (_, found) = timed(ours)
    options = {"n_boot": 1000, "ci_quantiles": [0.025, 0.975], "random_state": 0}
    data = {"y_true": labels, "y_pred": decided, "sensitive_features": groups.astype(str)}
    peer, frame = timed(metrics.MetricFrame, metrics=wanted, **data, **options)
    lows = [[getattr(group, name).low for name in wanted] for group in found]
    gap = np.abs(frame.by_group_ci[0].to_numpy() - lows).max()
    yield (
        "Group metrics; ours with 2,000 resamples",
        None,
        seconds,
        peer,
        f"bounds within {gap:.3f}",
    )


def commands(truth, cases):
    build_world(truth, cases, "lesions")
    shutil.rmtree(cases / "lesions/models", ignore_errors=True)

    def seconds(*arguments):
        command = [sys.executable, "-m", "auditor", *arguments]
        taken, run = timed(subprocess.run, command, cwd=cases / "lesions", capture_output=True)
        assert run.returncode in (0, 1, 3), run.stderr
        return taken

    cold, warm = (
        seconds("audit", f"{name}.toml", "--out", f"reports/{name}", "--overwrite")
        for name in ("strong", "mild")
    )
    yield "A second classifier, beside the first", None, warm, cold, ""
    yield "auditor --help", None, min(seconds("--help") for _ in range(3)), None, ""


PARTS = {
    "commands": commands,
    "32px": lambda truth, cases: race(truth, cases, "strokes"),
    "64px": lambda truth, cases: race(truth, cases, "lesions"),
    "scoring": scoring,
    "maps": heat_maps,
    "groups": group_metrics,
}


@click.command(help=__doc__)
@truth_argument
@cases_argument
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)), help="[default: all]")
def main(truth, cases, only):
    print(f"{choose_device()}, {torch.get_num_threads()} threads")
    for part in only or PARTS:
        for work, count, ours, peer, remark in PARTS[part](truth.resolve(), cases):
            both = [f"{count / x:,.0f}/s" if count else f"{x:.3g} s" for x in (ours, peer) if x]
            ratio = f" beside {both[-1]}, {peer / ours:.1f}×" if peer else ""
            print(f"{work}: {both[0]}{ratio}. {remark}", flush=True)


if __name__ == "__main__":
    main()
