"""Each further method alone, on cases with a closed-form answer."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
import toy

from auditor import load_config
from auditor.classifier.loading import load_classifier
from auditor.counterfactual.vae.network import FactorVae, box_error, box_masks
from auditor.data.dataset import load_dataset
from auditor.device import Device
from auditor.diagnostics.pixel_maps import integrated_gradients, mean_fall
from auditor.extras.canonical import canonical_maps, mean_shape, similarity
from auditor.extras.concept_head import least_squares
from auditor.extras.ensemble import SetFunction, combined, deletion, greedy
from auditor.extras.lateral import LateralNetwork


def classifier_of(model):
    return load_classifier(load_config(toy.make_config()), Device("cpu", False), [], model)


def test_the_box_term_counts_only_the_error_inside_the_box():
    corners = torch.tensor([[[0.25, 0.5], [0.75, 1]], [[torch.nan] * 2] * 2])
    masks, images = box_masks(corners, 4), torch.zeros(2, 3, 4, 4)
    assert masks[0, 0].nonzero().tolist() == [[2, 1], [2, 2], [3, 1], [3, 2]]
    assert (2 * box_error(images, images + 0.5, masks)).tolist() == [6, 0]


def test_the_critic_learns_to_find_latents_that_go_together():
    network, rng = FactorVae(1, 16, 0), torch.Generator().manual_seed(0)
    optimiser = torch.optim.Adam(network.critic.parameters(), 0.003)
    for _ in range(60):
        optimiser.zero_grad()
        network.total_correlation(torch.randn(64, 1).expand(-1, 24), rng).backward()
        optimiser.step()
    assert network.critic(torch.randn(64, 1).expand(-1, 24)).mean() > 1
    assert network.critic(torch.randn(64, 24)).mean() < -1


def test_least_squares_recovers_a_linear_head():
    features, head = torch.randn(200, 6), torch.nn.Linear(6, 3).requires_grad_(False)
    weights, offsets = least_squares(features, head(features))
    assert weights.T.allclose(head.weight, atol=1e-5)
    assert (features @ weights + offsets).allclose(head(features), atol=1e-5)


@pytest.fixture(scope="module")
def synthetic():
    """The model of Balasubramanian's talk, and a network that was fitted to it."""
    rng = np.random.default_rng(0)
    w, (first, second, third) = rng.random(4000), rng.normal(0, 0.1, (3, 4000))
    table = pd.DataFrame({"w": w, "z": 2 * w + first, "x": second - first})
    network = LateralNetwork(nx.DiGraph([("w", "z"), ("w", "x"), ("z", "x")]), table)
    network.fit(equation(table) + third)
    return table, network


def equation(rows):
    return (3 * rows.x + np.exp(3 * rows.z)).to_numpy()


@pytest.mark.parametrize(
    ("change", "direct", "indirect"),
    [(("w", 0, 0.5), 0, 19.964), (("z", 0, 1), 19.0855, -3), (("x", 0, 1), 3, 0)],
)
def test_lateral_links_give_the_closed_form_effects(synthetic, change, direct, indirect):
    table, network = synthetic
    exact, learnt = (network.effects(table, *change, each) for each in (equation, None))
    assert exact.direct.mean() == pytest.approx(direct, abs=1e-3)
    assert exact.indirect.mean() == pytest.approx(indirect, rel=0.07)
    found, spread = [learnt.direct.mean(), learnt.indirect.mean()], equation(table).std()
    assert found == pytest.approx([direct, indirect], abs=0.07 * spread)


def test_an_interaction_is_left_as_the_remainder():
    table = pd.DataFrame({"t": np.linspace(0, 1, 200), "z": np.linspace(0, 2, 200)})
    network = LateralNetwork(nx.DiGraph([("t", "z")]), table)
    network.fit(table.t * table.z, steps=300)
    paths = network.effects(table, "t", 0, 1, lambda rows: rows.t * rows.z)
    assert [each.mean() for each in vars(paths).values()] == pytest.approx([2, 0, 0, 2], abs=0.03)


def test_overlapping_covers_are_averaged():
    covers = torch.tensor([[[1.0, 1, 0, 0]], [[0, 1, 1, 0]]])
    assert mean_fall(torch.tensor([0.2, 0.6]), covers)[0] == pytest.approx([0.2, 0.4, 0.6, 0])


def test_turned_and_shifted_shapes_align_on_their_mean():
    shape, turns = np.array([-1, 1, 2j]) + 5, np.exp(1j * np.array([[-0.5], [0], [0.5]]))
    moved = (shape - shape.mean()) * turns + shape.mean() + [[1], [0], [-1]]
    assert mean_shape(moved) == pytest.approx(shape)
    turn, shift = similarity(moved[0], shape)
    assert turn * moved[0] + shift == pytest.approx(shape)


def test_canonical_maps_find_a_cue_that_moves_with_the_landmarks():
    rng = np.random.default_rng(0)
    turns, centres = np.exp(1j * rng.uniform(-1, 1, 90)), rng.uniform(16, 32, (90, 2)) @ [1, 1j]
    left, right, cue = (centres + turns * point for point in (-6, 6, 6 + 8j))
    pixels = np.arange(48) + 0.5 + 1j * (np.arange(48)[:, None] + 0.5)
    images = np.where(np.abs(pixels - cue[:, None, None]) < 2, 255, 20).astype(np.uint8)
    table = toy.make_table(90).assign(a=left.real, b=left.imag, c=right.real, d=right.imag)
    table.loc[0, "a"] = np.nan
    config = toy.make_config()
    config["data"]["landmarks"] = [["a", "b"], ["c", "d"]]
    rows = load_dataset(load_config(config), table=table, images=images).audited
    model = classifier_of(lambda x: (x > 0.9).sum((1, 2, 3)) - 6.0)
    found = canonical_maps(model, rows, 100, 0)
    assert found.rows.tolist() == list(range(1, 36))
    common, plain = found.maps.mean(0), found.placed.mean(0)
    assert divmod(int(common.argmax()), 12) == pytest.approx((7.5, 7), abs=1)
    assert common.max() > 2 * plain.max()


def test_greedy_gains_diminish():
    order, gains = greedy(lambda sets: (sets @ torch.tensor([7.0, 0, 9])).sqrt(), 3, 3)
    assert (order.tolist(), gains.tolist()) == ([2, 0, 1], [3, 1, 0])
    gains = greedy(SetFunction(30), 30, 30)[1]
    assert (gains.diff() <= 1e-6).all()
    assert gains.sum() == pytest.approx(1, abs=1e-4)


def test_the_joined_map_ranks_first_what_the_maps_share():
    maps = 0.1 * torch.rand(3, 8, 8)
    maps[:, 2, 2:4] = 1
    maps[0, 6, 6] = maps[1, 0, 7] = 1
    assert sorted(combined(list(maps)).flatten().argsort(descending=True)[:2].tolist()) == [18, 19]


def test_integrated_gradients_add_up_to_the_change_in_score():
    model, images = classifier_of(toy.learner().eval()), torch.rand(2, 1, 16, 16)
    parts = integrated_gradients(model, images, lambda outputs: outputs[:, 1])
    plain = images.mean((2, 3), keepdim=True).expand_as(images)
    change = (model.forward(images) - model.forward(plain))[:, 1]
    assert parts.sum((1, 2)).allclose(change, atol=0.01)


def test_the_deletion_score_is_lowest_for_the_true_place(table):
    rows = load_dataset(
        load_config(toy.make_config()), table=table, images=toy.pixels(table)
    ).audited
    image, heat = rows.images[(rows.columns.label == "yes").argmax()], torch.zeros(16, 16)
    heat[toy.BAR] = 1
    right, wrong = (deletion(classifier_of(toy.Net(0.0)), image, x, 1) for x in (heat, -heat))
    assert right < 0.2 < 0.6 < wrong
