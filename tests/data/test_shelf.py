import numpy as np
import pytest
import torch
import toy

import auditor
from auditor.bias import resampling
from auditor.data import shelf

ROWS = torch.arange(240).view(10, 2, 3, 4).half()


@pytest.mark.parametrize(
    "rows",
    [3, -1, slice(2, 7), slice(0), np.array([9, 0, 9]), torch.tensor([4]), np.arange(10) > 6],
)
def test_a_shelf_is_indexed_as_a_tensor_is(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "BYTES_IN_MEMORY", 0)
    stack = shelf.stacked(ROWS.split(3), 10, tmp_path)
    assert isinstance(stack, shelf.Shelf)
    assert stack[rows].equal(ROWS[rows])
    assert not list(tmp_path.iterdir())


def test_images_on_disk_give_the_results_of_images_in_memory(table, tmp_path, monkeypatch):
    def audit(cache):
        config, rows = toy.make_config(generator={"effort": 0.01}), table.head(500)
        options = {"table": rows, "images": toy.pixels(rows), "cache": tmp_path / cache}
        return auditor.audit(config, model=toy.biased(), **options)

    in_memory = audit("first")
    monkeypatch.setattr(shelf, "BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(shelf, "BYTES_AT_ONCE", 2**14)
    assert audit("second").tests == in_memory.tests


def test_resampling_in_blocks_gives_the_same_spread(monkeypatch):
    rng = np.random.default_rng(0)
    subjects = np.arange(6000) // 2
    outcomes = (rng.random(3000) < np.linspace(0, 0.6, 3000))[subjects].astype(int)

    def spread():
        return resampling.Resampler(subjects).shares(outcomes, subjects >= 0, 2)[1].std()

    by_subject = spread()
    monkeypatch.setattr(resampling, "MOST_BLOCKS", 1000)
    assert spread() == pytest.approx(by_subject, rel=0.08)
