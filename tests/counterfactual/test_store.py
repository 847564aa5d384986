import stat

import pytest
import toy

import auditor
from auditor.counterfactual import model, store

QUICK = {"generator": {"effort": 0.02}}
DARKER = {"name": "darker", "shift": {"tone": 0.1}}


def quick_audit(table, cache, *tests, **changes):
    config = toy.make_config(*tests, **QUICK | changes)
    return auditor.audit(
        config, model=toy.biased(), table=table, images=toy.pixels(table), cache=cache
    )


def test_a_second_classifier_fits_and_edits_nothing(run, monkeypatch):
    run(toy.biased())
    monkeypatch.setattr(model, "fit_generator", pytest.fail)
    monkeypatch.setattr(store, "write_edits", pytest.fail)
    assert run(toy.unbiased(), {"name": "renamed", "set": {"mark": "yes"}}).verdict == "pass"


def test_the_same_seed_gives_the_same_results_whatever_else_is_tested(table, tmp_path):
    alone = quick_audit(table.head(300), tmp_path / "first")
    together = quick_audit(table.head(300), tmp_path / "second", *toy.make_config()["test"], DARKER)
    assert alone.tests[0] == together.tests[0]
    assert alone.provenance.hashes["generator"] == together.provenance.hashes["generator"]


def test_other_data_or_settings_get_another_fit_and_clean_erases_only_fits(table, tmp_path):
    small, cache = table.head(150), tmp_path / "models"
    quick_audit(small, cache)
    quick_audit(small, cache, seed=1)
    quick_audit(small.assign(tone=small.tone.mask(small.index == 2, 0.5)), cache)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    (cache / "mine.safetensors").touch()
    assert auditor.clean(toy.make_config(), cache=cache) == 3
    assert sorted(path.name for path in cache.iterdir()) == [".gitignore", "mine.safetensors"]


def test_a_folder_of_the_users_own_keeps_its_permissions(table, tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "mine.safetensors").touch()
    quick_audit(table.head(150), tmp_path)
    (fit,) = tmp_path.glob("fit-*")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path, fit)] == [0o755, 0o700]
    assert list(tmp_path.rglob(".gitignore")) == [fit / ".gitignore"]
