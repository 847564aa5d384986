"""Counterfactuals of Morpho-MNIST, measured on the pixels.

The folder holds t10k-images-idx3-ubyte.gz, t10k-labels-idx1-ubyte.gz and t10k-morpho.csv.
"""

import gzip
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from skimage.morphology import medial_axis
from skimage.transform import rescale

import auditor
from auditor.counterfactual.prediction import counterfactuals
from auditor.probes.probe import Probe

FITTING_ROWS = 8000
CONFIG = {
    "data": {"split": "split"},
    "attributes": {
        "digit": {"kind": "categorical"},
        "thickness": {"kind": "continuous"},
        "intensity": {"kind": "continuous", "parents": ["thickness"]},
    },
}


def load(folder):
    def idx(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    table = pd.read_csv(folder / "t10k-morpho.csv")[["thickness", "intensity"]]
    table["digit"] = idx("t10k-labels-idx1-ubyte.gz", 8)
    table["split"] = np.where(table.index < FITTING_ROWS, "train", "test")
    return idx("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28), table


def measure(image):
    """Thickness in pixels and intensity, as Morpho-MNIST defines them."""
    large = rescale(image.astype(float), 4, order=3)
    axis, depth = medial_axis(large >= (large.min() + large.max()) / 2, return_distance=True, rng=0)
    ink = image[image >= (int(image.min()) + int(image.max())) / 2]
    return 2 * depth[axis].mean() / 4, np.median(ink)


def score(images, wanted, judge):
    thickness, intensity = np.array([measure(image) for image in images[:, 0].numpy()]).T
    digits = judge.read(images).values["digit"].argmax(1)
    return {
        "thickness error": np.abs(thickness - wanted.thickness).mean(),
        "intensity error": np.abs(intensity - wanted.intensity).mean(),
        "digit accuracy": (digits == wanted.digit.cat.codes).mean(),
    }


def shuffled(scm, rows, name):
    return scm.intervene(rows, set={name: np.random.default_rng(0).permutation(rows[name])})


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--cache", required=True, help="The store. An empty one times the fit.")
def main(folder, cache):
    images, table = load(folder)
    start = time.perf_counter()
    store = auditor.fit(CONFIG, table=table, images=images, cache=cache)
    print(f"Fitting took {time.perf_counter() - start:.0f} s")
    model, fitting, audited = store.model, store.dataset.fitting, store.dataset.audited

    judge = Probe(fitting.shape, fitting.attributes[["digit"]], store.device, seed=1000)
    judge.fit(
        fitting.images, fitting.attributes, np.ones(len(fitting)), steps=3000, title="Digit judge"
    )
    rows = {"real images": score(audited.images, audited.attributes, judge)}
    for name in ("thickness", "intensity", "digit"):
        tuning = shuffled(model.scm, model.tuner.attributes, name)
        manner = model.tuner.manner(model.generator, tuning, [name])
        targets = shuffled(model.scm, audited.attributes, name)
        generator = model.generator_at(manner)
        edits = counterfactuals(generator, audited.images, audited.attributes, targets)
        rows[f"do({name})"] = score(edits, targets, judge) | vars(manner)
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
