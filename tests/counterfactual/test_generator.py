from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import toy

import auditor
from auditor import config
from auditor.counterfactual import strength
from auditor.counterfactual.generator.fitting import fit_generator
from auditor.counterfactual.generator.flow import Manner
from auditor.counterfactual.generator.layered import LayeredGenerator
from auditor.counterfactual.prediction import counterfactuals
from auditor.device import Device


@pytest.fixture(scope="module")
def fitted(table, folder):
    store = auditor.fit(
        toy.make_config(), table=table, images=toy.pixels(table), cache=folder / "models"
    )
    audited = store.dataset.audited
    return store.model, auditor.abduct(store.model.generator, audited.images, audited.attributes)


def test_no_change_returns_the_very_same_pixels(fitted):
    model, abduction = fitted
    targets = model.scm.intervene(abduction.attributes, set={"mark": "yes"})
    same = torch.tensor((abduction.attributes.mark == "yes").to_numpy())
    assert auditor.predict(model.generator, abduction, abduction.attributes).equal(abduction.images)
    assert auditor.predict(model.generator, abduction, targets)[same].equal(abduction.images[same])


@pytest.mark.parametrize("change", [{"set": {"mark": "no"}}, {"shift": {"tone": 0.3}}])
def test_edits_are_close_to_the_true_counterfactuals(fitted, change):
    model, abduction = fitted
    targets = model.scm.intervene(abduction.attributes, **change)
    truth = toy.pixels(targets).float()
    error = (auditor.predict(model.generator, abduction, targets) - truth).norm()
    assert error < 0.3 * (abduction.images - truth).norm()


def test_detail_finer_than_the_working_size_is_added_and_removed():
    """Also covers float32, images that are not square, and saving."""
    rng, device = np.random.default_rng(0), Device("cpu", False)
    table = pd.DataFrame({"hatched": pd.Categorical(rng.random(160) < 0.5)})
    base = rng.integers(80, 170, (160, 1, 1, 1)) + rng.normal(0, 3, (160, 1, 40, 160))
    hatching = 25 * (-1) ** np.add.outer(np.arange(40), np.arange(160))

    def draw(hatched):
        return torch.tensor(base + hatching * np.asarray(hatched, bool)[:, None, None, None]).byte()

    images, flipped = (
        draw(table.hatched),
        pd.DataFrame({"hatched": pd.Categorical(~table.hatched.astype(bool))}),
    )
    generator = fit_generator(images, table, np.ones(160), device=device, effort=0.1)
    edits = counterfactuals(generator, images, table, flipped)
    assert (edits.float() - draw(flipped.hatched)).abs().mean() < 3
    reloaded = LayeredGenerator.from_state(generator.state(), images.shape[1:], table, device)
    assert counterfactuals(reloaded, images, table, flipped).equal(edits)


def test_a_change_of_lighting_runs_no_flow(fitted, monkeypatch):
    model, abduction = fitted
    monkeypatch.setattr(model.generator.scene.flow.network, "forward", pytest.fail)
    darker = model.scm.intervene(abduction.attributes, shift={"tone": 0.3})
    edits = counterfactuals(model.generator, abduction.images, abduction.attributes, darker)
    assert edits.float().mean() < 0.8 * abduction.images.float().mean()


def test_the_large_network_edits_at_a_higher_resolution_and_serves_once_stored(table, tmp_path):
    rows = table.head(100)
    images = torch.nn.functional.interpolate(toy.pixels(rows), (16, 144))
    options = {"table": rows, "images": images, "cache": tmp_path}
    large = auditor.fit(toy.make_config(generator={"effort": 0.001, "network": "large"}), **options)
    store = auditor.fit(toy.make_config(generator={"effort": 0.001}), **options)
    assert store.folder == large.folder
    generator, real = store.model.generator, store.dataset.audited.attributes
    assert generator.scene.shrink(images / 255).shape[2:] == (14, 128)
    targets = store.scm.intervene(real, set={"mark": "yes"})
    audited = store.dataset.audited.images
    assert not counterfactuals(generator, audited, real, targets).equal(audited)


@pytest.mark.parametrize(
    ("quick", "careful", "is_careful"), [(0.3, 0.1, False), (0.9, 0.5, True), (0.9, 0.85, False)]
)
def test_steps_are_careful_only_where_that_keeps_more_of_the_image(
    fitted, monkeypatch, quick, careful, is_careful
):
    model = replace(fitted[0], manners={})
    monkeypatch.setattr(strength.Tuner, "strength", lambda *_: 1.0)
    monkeypatch.setattr(
        strength, "round_trip", lambda tried, *_: careful if tried.manner.is_careful else quick
    )
    test = config.Test(name="unmarked", set={"mark": "no"})
    assert model.manner_for(test, 0).is_careful == is_careful


@pytest.mark.parametrize("is_rough", [False, True])
def test_an_edit_that_needs_guidance_takes_careful_steps_at_their_own_strength(
    fitted, monkeypatch, is_rough
):
    model = replace(fitted[0], manners={})
    monkeypatch.setattr(
        strength.Tuner, "strength", lambda _, tried, *__: 1.3 if tried.manner.is_careful else 2.0
    )
    test = config.Test(name="unmarked", set={"mark": "no"})
    assert model.manner_for(test, 0, is_rough) == Manner(1.3, is_careful=True)


def test_careful_edits_share_one_abduction(fitted):
    (model, abduction), passes = fitted, []
    careful, real = model.generator_at(Manner(is_careful=True)), abduction.attributes
    abduction = auditor.abduct(careful, abduction.images, real)
    targets = model.scm.intervene(real, set={"mark": "yes"})
    with careful.scene.flow.network.register_forward_hook(lambda *_: passes.append(1)):
        first, again = (auditor.predict(careful, abduction, targets) for _ in range(2))
    assert first.equal(again)
    assert len(passes) == 3 * len(careful.scene.flow.taught)
