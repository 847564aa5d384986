"""What each of the further methods finds, where the answer is known.

TRUTH is the known-truth scorer's folder, and CASES is where its worlds are written.
"""

import importlib
from dataclasses import replace

import click
import networkx as nx
import numpy as np
import pandas as pd
import torch
from known_truth import build_world, cases_argument, scores, truth_argument
from skimage.transform import SimilarityTransform, warp
from torch.nn import functional as F

import auditor
from auditor.classifier.loading import load_classifier
from auditor.config.sections import ExtraSettings
from auditor.config.writing import with_entries
from auditor.counterfactual.model import balancing_weights
from auditor.counterfactual.prediction import counterfactuals
from auditor.counterfactual.vae.generator import VaeGenerator
from auditor.data.dataset import load_dataset
from auditor.device import choose_device
from auditor.diagnostics.saliency import Saliency
from auditor.extras.canonical import canonical_maps
from auditor.extras.concept_reading import is_notable
from auditor.extras.ensemble import ensemble
from auditor.extras.lateral import LateralNetwork
from auditor.extras.second_opinion import vae_scores
from auditor.pipeline.opening import open_classifier
from auditor.training import train

SEEDS, EXPLAINED = 3, 40


def show(rows):
    print(pd.DataFrame(rows).round(3).to_string(index=False), flush=True)


def audits(truth, cases):
    """The second opinion, the concepts and the stand-in, beside the truth."""
    opinions, others = [], []
    for name in ("lesions", "portraits"):
        world = build_world(truth, cases, name)
        real, *edited = (world.images(world.table(x))[world.audited] for x in [{}, *world.tests])
        for title in ("fair", "mild", "strong", "opposed"):
            config, case = cases / name / f"{title}.toml", {"world": name, "model": title}
            results = auditor.audit(config, extras=["vae", "concepts", "stand-in"])
            weights, extras = cases / name / f"{name}-{title}.safetensors", results.extras
            before = (scores(weights, real) > 0.5).sum()
            for images, first, second in zip(
                edited, results.tests, extras.second_opinion.tests, strict=True
            ):
                true = ((scores(weights, images) > 0.5).sum() - before) / first.n
                errors = {
                    "flow": first.generator_bias.estimate - true,
                    "vae": second.counted.estimate - true,
                }
                opinions.append(
                    case | {"test": first.name, "true": true, "reading": second.reading} | errors
                )
            own = {(x.attribute, x.target): x for x in extras.stand_in.paths}
            gaps = [
                getattr(own[path.attribute, path.target], kind).estimate
                - getattr(path, kind).estimate
                for path in results.diagnostics.mediation.paths
                for kind in ("direct", "indirect")
            ]
            others.append(
                case
                | {
                    "fidelity": extras.concepts.fidelity.estimate,
                    "notable": [x.name for x in extras.concepts.concepts if is_notable(x)],
                }
                | {
                    key: getattr(extras.stand_in, key)
                    for key in ("explained", "agreement", "usual")
                }
                | {"mean gap": np.abs(gaps).mean(), "largest gap": np.abs(gaps).max()}
            )
    show(opinions)
    sizes = pd.DataFrame(opinions).set_index("reading")[["flow", "vae"]].abs()
    print(sizes.groupby("reading").agg(["mean", "count"]).round(3))
    show(others)


def boxes(truth, cases):
    """The box loss on lesions, where the box is the strip in which a ruler can lie."""
    world = build_world(truth, cases, "lesions")
    store, found = auditor.fit(cases / "lesions/fair.toml"), []
    fitting, audited = store.dataset.fitting, store.dataset.audited.only(np.arange(600))
    strip = np.tile([[0, 0.77], [1, 0.98]], (len(fitting), 1, 1))
    targets = store.scm.intervene(audited.attributes, set={"ruler": "yes"})
    true = torch.tensor(world.images(world.table({"set": {"ruler": "yes"}}))[world.audited][:600])
    for weight in (0, 2, 20):
        for seed in range(SEEDS):
            vae = VaeGenerator(fitting, store.device, seed)
            weights = balancing_weights(store.scm, fitting.attributes)
            vae.fit(weights, strip, ExtraSettings(box_weight=weight), effort=0.5)
            edits = counterfactuals(vae, audited.images, audited.attributes, targets)
            error = (edits.permute(0, 2, 3, 1).float() - true).abs().mean().item()
            figures = {
                x.name: x.value
                for x in vae_scores(vae, store.model.judge, audited, seed)[1].figures
            }
            found.append({"weight": weight, "pixel error": error} | figures)
    kept = ["pixel error", "irs", "dci_disentanglement", "uc", "cg"]
    print(pd.DataFrame(found).groupby("weight")[kept].agg(["mean", "std"]).round(3).to_string())


def ante_hoc(truth, cases):
    """Concepts that are trained together with lesions' strong model, while it is retrained."""
    build_world(truth, cases, "lesions")
    found = []
    for supervised in (True, False):
        extras = {"use": "concepts", "supervised_concepts": supervised}
        config = with_entries(
            auditor.load_config(cases / "lesions/strong.toml"),
            extras=extras,
            retrain={"penalty": 0.5},
        )
        record = auditor.retrain(
            config, cases / f"lesions/reports/concepts-{supervised}", overwrite=True
        )
        found.append(
            {"supervised": supervised, "kept": record.concepts.is_ante_hoc}
            | {"fidelity": record.concepts.fidelity.estimate}
            | {"accuracy": record.joint.accuracy, "without": record.trials[-1].accuracy}
            | {"bias": record.joint.bias, "bias without": record.trials[-1].bias}
        )
    show(found)


def synthetic(truth, cases):
    """The talk's model: Z = 2W + n, X = 2W − Z + n, Y = 3X + exp(3Z) + n."""

    def equation(rows):
        return (3 * rows.x + np.exp(3 * rows.z)).to_numpy()

    found = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        w, (first, second, third) = rng.random(4000), rng.normal(0, 0.1, (3, 4000))
        table = pd.DataFrame({"w": w, "z": 2 * w + first, "x": second - first})
        network = LateralNetwork(nx.DiGraph([("w", "z"), ("w", "x"), ("z", "x")]), table, seed)
        network.fit(equation(table) + third)
        for change in (("w", 0, 0.5), ("z", 0, 1), ("x", 0, 1)):
            for title, outcome in {"equation": equation, "predictor": None}.items():
                paths = network.effects(table, *change, outcome)
                case = {"change": change[0], "outcome": title}
                found.append(
                    case | {"direct": paths.direct.mean(), "indirect": paths.indirect.mean()}
                )
    print(pd.DataFrame(found).groupby(["change", "outcome"]).agg(["mean", "std"]).round(2))


def canonical(truth, cases):
    """A dot on one cheek of faces that are turned by up to 45° and shifted by up to 12 of 64 px."""
    build_world(truth, cases, "portraits")
    names = pd.read_csv(truth.parent / "data/fairface/labels.csv").file[:2000]
    faces, rng = (
        importlib.import_module("worlds").photos("fairface", names),
        np.random.default_rng(0),
    )
    has_dot, (down, along) = rng.random(len(faces)) < 0.5, np.mgrid[:64, :64] + 0.5
    faces[has_dot[:, None, None] & (np.hypot(along - 44, down - 40) < 2.5)] = (0, 0.2, 1)
    moves = [
        SimilarityTransform(translation=(-32, -32))
        + SimilarityTransform(
            rotation=rng.uniform(-1, 1) * np.pi / 4, translation=rng.uniform(20, 44, 2)
        )
        for _ in faces
    ]
    images = np.array([255 * warp(x, move.inverse) for x, move in zip(faces, moves, strict=True)])
    points = np.array([move([(22, 24), (42, 24), (32, 48)]) for move in moves])
    points += rng.normal(0.5, 0.7, points.shape)  # as a detector of landmarks errs
    table = pd.DataFrame(points.reshape(-1, 6), columns=list("abcdef")).assign(dot=has_dot)
    config = auditor.load_config(
        {
            "data": {"landmarks": [["a", "b"], ["c", "d"], ["e", "f"]]},
            "model": {"classes": ["no", "yes"], "positive": "yes"},
            "attributes": {"dot": {"kind": "binary"}},
        }
    )
    dataset, device = (
        load_dataset(config, table=table, images=images.astype(np.uint8)),
        choose_device(),
    )
    torch.manual_seed(0)
    network, fitting = importlib.import_module("nets").colour(), dataset.fitting

    def loss():
        rows = np.random.default_rng(int(torch.randint(2**30, ()))).integers(len(fitting), size=32)
        labels = torch.tensor(has_dot[fitting.places[rows]]).long()
        return F.cross_entropy(
            network(fitting.images[rows].to(device.name) / 255), labels.to(device.name)
        )

    train(network, loss, steps=300, device=device, title="Classifier")
    rows = dataset.audited.only(np.flatnonzero(has_dot[dataset.audited.places]))
    classifier, found = load_classifier(config, device, [], network), []
    for title, each in {"canonical": rows, "plain": replace(rows, landmarks=None)}.items():
        mean = F.interpolate(canonical_maps(classifier, each, 200, 0).maps.mean(0)[None, None], 64)[
            0, 0
        ]
        distances = np.hypot(along - 44, down - 40)
        found.append(
            {
                "mean map": title,
                "peak": float(mean.max()),
                "px from the dot": distances[mean == mean.max()].mean(),
            }
            | {"share within 8 px": float(mean[distances < 8].sum() / mean.sum())}
        )
    show(found)


def ensembles(truth, cases):
    """Deletion scores on images that each strong model calls positive."""
    for name in ("lesions", "portraits"):
        build_world(truth, cases, name)
        config = auditor.load_config(cases / name / "strong.toml")
        store = auditor.fit(config)
        classifier, rows = open_classifier(config, store, None), store.dataset.audited
        images = rows.images[np.flatnonzero(classifier.decide(rows.images).positive)[:EXPLAINED]]
        saliency = Saliency(classifier, images, rows.shape, config.diagnostics)
        found = pd.DataFrame(ensemble(saliency, x, 1).deletion for x in images)
        best = found.drop(columns=["ensemble", "chance"]).min(axis=1)
        show(
            [{"world": name, **found.mean(), "beats all its parts": (found.ensemble < best).mean()}]
        )


PARTS = {x.__name__: x for x in (audits, boxes, ante_hoc, synthetic, canonical, ensembles)}


@click.command(help=__doc__)
@truth_argument
@cases_argument
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)), help="[default: all]")
def main(truth, cases, only):
    for part in only or PARTS:
        print(PARTS[part].__doc__)
        PARTS[part](truth.resolve(), cases.resolve())


if __name__ == "__main__":
    main()
