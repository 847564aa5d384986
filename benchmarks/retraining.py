"""The true bias of each world's strong model: as it is, reweighted, and retrained.

TRUTH is the folder of the known-truth scorer, and CASES where its audits are or will be.
"""

import time

import click
import numpy as np
import pandas as pd
from known_truth import build_world, cases_argument, scores, truth_argument

import auditor


def truth_meter(world):
    """A function from a model's weights to its true figures, by the world's own counterfactuals."""
    real, audited = world.table({}), world.audited
    shuffled = real.sample(frac=1, random_state=0).set_axis(real.index).assign(label=real.label)
    tables = {"real": real, "redrawn": shuffled} | {x["name"]: world.table(x) for x in world.tests}
    images = {name: world.images(table)[audited] for name, table in tables.items()}
    truly = (real.label == "yes").to_numpy()[audited]

    def measure(weights):
        decisions = {name: 1 * (scores(weights, each) > 0.5) for name, each in images.items()}
        figures = {}
        for test in world.tests:
            names = [*test.get("set", {}), *test.get("shift", {})]
            eligible = (real[names] != tables[test["name"]][names]).any(axis=1)[audited]
            figures[test["name"]] = (decisions[test["name"]] - decisions["real"])[eligible].mean()
        return figures | {
            "mean |bias|": np.abs(list(figures.values())).mean(),
            "accuracy": (decisions["real"] == truly).mean(),
            "redrawn": (decisions["redrawn"] == truly).mean(),
            "recall, redrawn": decisions["redrawn"][truly].mean(),
        }

    return measure


@click.command(help=__doc__)
@truth_argument
@cases_argument
@click.option(
    "--world", "names", multiple=True, default=["strokes", "lesions", "portraits", "closeups"]
)
def main(truth, cases, names):
    for name in names:
        world, folder = build_world(truth, cases, name), cases / name
        measure, config = truth_meter(world), folder / "strong.toml"
        auditor.fit(config)
        rows = {"original": measure(folder / f"{name}-strong.safetensors")}
        for method in ("counterfactuals", "reweighting"):
            start, out = time.perf_counter(), folder / "reports" / method
            # Reweighting is measured whatever it costs, so that there is a figure to beat.
            budget = 1 if method == "reweighting" else None
            record = auditor.retrain(config, out, method=method, budget=budget, overwrite=True)
            seconds = time.perf_counter() - start
            if record.comparison:
                rows[method] = measure(out / "model.safetensors") | {"λ": record.penalty}
                rows[method]["seconds"] = seconds
        table = pd.DataFrame(rows).T
        biases = table[[test["name"] for test in world.tests]].abs()
        table["fall of the mean"] = 1 - biases.mean(axis=1) / biases.loc["original"].mean()
        table["mean of the falls"] = (1 - biases / biases.loc["original"]).mean(axis=1)
        print(f"\n{name}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
