"""The built-in generator beside the plain flow, for speed.py."""

import importlib
import sys
import tempfile
import time

import numpy as np
import torch
from known_truth import build_world, scores
from morphomnist import measure
from torch.nn import functional as F

import auditor
from auditor.config import Test
from auditor.config.writing import with_entries
from auditor.data.encoding import Encoding
from auditor.device import batches

STEPS = {"strokes": 3000, "lesions": 1400}  # as in the baseline's own audit
EFFORTS = (0.03, 0.1, 0.3, 1)
# The tests of strokes are changes of lighting, which need no flow. These do.
THICKER = [Test(name=f"{by:+}", shift={"thickness": by}) for by in (0.5, -0.5, 1, 0.25)]
MEASURED = 200  # digits for each of those


def timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


class Plain:
    def __init__(self, store, steps):
        self.flow, self.store = importlib.import_module("plain_flow"), store
        self.flow.reduced_precision = store.device.autocast
        fitting = store.dataset.fitting
        self.encoding, self.margin = Encoding(fitting.attributes), -fitting.shape[1] % 32 // 2
        images, encoded = self.padded(fitting.images), self.encode(fitting.attributes)
        torch.manual_seed(0)
        self.network = self.flow.Velocity(images.shape[1], encoded.shape[1], images.shape[2])
        self.flow.fit(self.network, images, encoded, steps)

    def padded(self, images):
        return F.pad(images, [self.margin] * 4) / 127.5 - 1

    def encode(self, attributes):
        return torch.tensor(self.encoding(attributes)).float()

    def edit(self, plans):
        audited, found = self.store.dataset.audited, []
        for plan in plans:
            attributes = (self.encode(each) for each in (audited.attributes, plan.targets))
            parts = (x[plan.rows].split(64) for x in (self.padded(audited.images), *attributes))
            edits = [self.flow.counterfactual(self.network, *x) for x in zip(*parts, strict=True)]
            found.append(F.pad(127.5 * torch.cat(edits) + 127.5, [-self.margin] * 4).round().byte())
        return found


class Ours:
    """Fitting covers the judge, the tuner and the choice of strengths."""

    def __init__(self, config, tests, cache=None):
        self.store = store = auditor.fit(config, cache=cache)
        self.manners = [store.model.manner_for(test, store.seed) for test in tests]

    def edit(self, plans, first=0):
        audited, model, found = self.store.dataset.audited, self.store.model, []
        generators = [model.generator_at(each) for each in self.manners[first:][: len(plans)]]
        for part in batches(len(audited), audited.images[0, 0].numel()):
            real = auditor.abduct(model.generator, audited.images[part], audited.attributes[part])
            pairs = zip(generators, plans, strict=True)
            found.append([auditor.predict(x, real, plan.targets[part]) for x, plan in pairs])
        return [torch.cat(x)[plan.rows] for *x, plan in zip(*found, plans, strict=True)]


def race(truth, cases, name):
    sys.path.insert(0, str(truth.parent / "baseline"))
    world, config = build_world(truth, cases, name), auditor.load_config(cases / name / "fair.toml")
    tests = list(config.tests)
    ours = Ours(config, tests + THICKER * (name == "strokes"))
    plans, models = [*map(ours.store.plan, tests)], sorted((cases / name).glob("*.safetensors"))
    true = [world.images(world.table(test))[world.audited] for test in world.tests]

    def bias_error(edits):
        gaps = [
            (scores(model, edited.permute(0, 2, 3, 1).numpy()) > 0.5).mean()
            - (scores(model, right[plan.rows]) > 0.5).mean()
            for edited, right, plan in zip(edits, true, plans, strict=False)
            for model in models
        ]
        return np.abs(gaps).mean()

    fitting, plain = timed(Plain, ours.store, STEPS[name])

    def compared(title, plans, error, first=0):
        (seconds, own), (peer, other) = timed(ours.edit, plans, first), timed(plain.edit, plans)
        errors.append(error(other))
        remark = f"{error.__name__.replace('_', ' ')} {error(own):.3f} beside {errors[-1]:.3f}"
        return f"Edits of {name}, {title}", sum(map(len, own)), seconds, peer, remark

    errors = []
    yield compared("its four tests", plans, bias_error)
    if name == "strokes":
        shifts = [*map(ours.store.plan, THICKER)]

        def thickness_error(edits):
            found = [[measure(image[0].numpy())[0] for image in each[:MEASURED]] for each in edits]
            wanted = [plan.targets.thickness[:MEASURED] for plan in shifts[: len(edits)]]
            return np.abs(np.subtract(found, wanted)).mean()

        yield compared("four of thickness", shifts, thickness_error, len(tests))
        yield compared("one of thickness", shifts[:1], thickness_error, len(tests))
    else:
        yield compared("the ruler alone", plans[:1], bias_error)

    for effort in EFFORTS:
        with tempfile.TemporaryDirectory() as cache:
            settings = with_entries(config, generator={"effort": effort})
            seconds, brief = timed(Ours, settings, tests, cache)
            if (error := bias_error(brief.edit(plans))) <= errors[0]:
                break
    remark = f"bias error {error:.3f} at effort {effort}, beside {errors[0]:.3f}"
    yield f"Fitting {name}", None, seconds, fitting, remark
