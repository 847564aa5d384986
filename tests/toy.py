"""A tiny world with a known answer.

The label is a bar in the middle, a mark sits in one corner, and tone darkens the whole image.
"""

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

from auditor.device import repeatable

SIDE = 16
BAR, MARK = np.s_[..., 7:10, 3:13], np.s_[..., 1:4, 1:4]
PLAIN = np.s_[..., 12:16, :]


def make_table(count=1800, seed=0):
    rng = np.random.default_rng(seed)
    label = rng.random(count) < 0.5
    return pd.DataFrame(
        {
            "label": np.where(label, "yes", "no"),
            "mark": np.where(rng.random(count) < 0.25 + 0.4 * label, "yes", "no"),
            "tone": rng.normal(0, 0.2, count).round(3),
            "hidden": rng.choice(["a", "b"], count),
            "split": np.where(np.arange(count) % 5 < 2, "test", "train"),
        }
    )


def render(table):
    """Floats in [0, 1]. A row's index fixes its noise."""
    noise = np.array(
        [np.random.default_rng(row).normal(0, 0.02, (1, SIDE, SIDE)) for row in table.index]
    )
    images = 0.3 + noise
    images[BAR] += 0.25 * (table.label == "yes").to_numpy()[:, None, None, None]
    images[MARK] += 0.25 * (table.mark == "yes").to_numpy()[:, None, None, None]
    return (
        torch.tensor(images * np.exp(-table.tone.to_numpy())[:, None, None, None])
        .float()
        .clamp(0, 1)
    )


def pixels(table):
    return (255 * render(table)).round().byte()


def make_config(*tests, **changes):
    return {
        "data": {"label": "label", "split": "split"},
        "model": {"classes": ["no", "yes"], "positive": "yes"},
        "attributes": {
            "mark": {"kind": "binary", "parents": ["label"]},
            "tone": {"kind": "continuous"},
            "hidden": {"kind": "categorical"},
        },
        "generator": {"effort": 0.17},
        "diagnostics": {"enabled": False},  # for speed; the tests of them turn them on
        "test": list(tests or [{"name": "marked", "set": {"mark": "yes"}}]),
    } | changes


class Rule(nn.Module):
    """One logit, from whether the bar and the mark are there."""

    def __init__(self, decide):
        super().__init__()
        self.decide = decide

    def forward(self, images):
        plain = images[PLAIN].mean((1, 2, 3))
        bar, mark = (images[part].mean((1, 2, 3)) / plain > 1.4 for part in (BAR, MARK))
        return 4.0 * self.decide(bar, mark) - 2


def unbiased():
    return Rule(lambda bar, mark: bar)


def biased():
    return Rule(lambda bar, mark: bar | mark)


def cancelling():
    return Rule(lambda bar, mark: bar ^ mark)


class Oracle:
    """A generator that renders the truth, after `fault` has had its way with the request."""

    def __init__(self, fault=lambda real, wanted: wanted):
        self.fault = fault

    def abduct(self, images, attributes):
        return attributes

    def predict(self, real, attributes):
        return render(self.fault(real, attributes))


CONFIG_FILE = """
[data]
images = "images"
table = "labels.csv"
image = "file"
label = "label"
split = "split"

[model]
factory = "toy:{model}"
classes = ["no", "yes"]
positive = "yes"

[attributes]
mark = {{ kind = "binary", parents = ["label"] }}
tone = {{ kind = "continuous" }}
hidden = {{ kind = "categorical" }}

[generator]
effort = 0.17

[diagnostics]
enabled = false

[[test]]
name = "marked"
set = {{ {change} }}
"""


def write_folder(folder, table):
    (folder / "images").mkdir(parents=True)
    files = [f"person-{row}.png" for row in table.index]
    for file, image in zip(files, pixels(table), strict=True):
        Image.fromarray(image[0].numpy()).save(folder / "images" / file)
    table.assign(file=files).to_csv(folder / "labels.csv", index=False)
    return write_config(folder)


def write_config(folder, model="biased", change='mark = "yes"'):
    path = folder / f"{model}.toml"
    path.write_text(CONFIG_FILE.format(model=model, change=change))
    return path


class Net(nn.Module):
    """A convolutional network made by hand, which counts the mark for so much beside the bar."""

    def __init__(self, reliance):
        super().__init__()
        self.look, self.bright = nn.Conv2d(1, 2, 1), nn.ReLU()
        self.look.weight.data[:], self.look.bias.data[:] = 1, -1.3
        self.places = nn.Buffer(torch.zeros(2, SIDE, SIDE))
        self.places[0][BAR], self.places[1][MARK] = 1 / 30, 1 / 9
        self.found, self.weights = nn.Identity(), nn.Buffer(torch.tensor([16, 16 * reliance]))

    def forward(self, images):
        bright = self.bright(self.look(images / images[PLAIN].mean((1, 2, 3), keepdim=True)))
        return self.found(bright * self.places).sum((2, 3)) @ self.weights - 4


def learner():
    return nn.Sequential(
        nn.Conv2d(1, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(512, 2)
    )


def trained():
    """A learner that was taught to say yes to the bar or the mark."""
    rows = make_table(300, seed=1)
    images, answers = (
        render(rows),
        torch.tensor((rows[["label", "mark"]] == "yes").any(axis=1).to_numpy()),
    )
    with repeatable():
        network = learner()
    optimiser = torch.optim.Adam(network.parameters(), 0.003)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images), answers.long()).backward()
        optimiser.step()
    return network.eval()
