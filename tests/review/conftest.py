import shutil

import pytest
import toy

from auditor.review.keys import make_key


@pytest.fixture(scope="session")
def finished(run, tmp_path_factory):
    """Two audits: one that fails, with an annex, and one that passes."""
    root = tmp_path_factory.mktemp("audits")
    run(
        toy.Net(1.0),
        config=toy.make_config(diagnostics={"rows": 300}),
        out=root / "first",
        pictures=True,
    )
    run(toy.unbiased(), out=root / "second")
    return root


@pytest.fixture
def audits(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "audits")


@pytest.fixture
def signers(tmp_path, monkeypatch):
    """The officer and the controller, whom the user's own list trusts."""
    monkeypatch.setattr("click.get_app_dir", lambda name: tmp_path / "home")
    people = {
        role: make_key(f"The {role}", tmp_path / "home" / role)
        for role in ("officer", "controller")
    }
    lines = [f"{role} {each.public} {each.name}\n" for role, each in people.items()]
    (tmp_path / "home/trusted-keys").write_text(
        "# reviewers\n" + "".join(lines), "utf-8-sig", newline="\r\n"
    )
    return people
