import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import toy

import auditor
from auditor import InputError
from auditor.review.keys import NeedsPassphrase, load_signer, make_key
from auditor.review.records import add_comment, comments_in, signed_paths


@pytest.fixture
def approved(audits, signers):
    for role, signer in signers.items():
        auditor.sign(audits / "first", role, "approve", "The mark is masked in use.", key=signer)
    return audits / "first"


def rewrite(path, old, new):
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def test_advice_and_decision_are_apart_and_overruling_needs_a_reason(audits, signers):
    folder, (officer, controller) = audits / "second", signers.values()
    assert not auditor.verify(folder).is_valid
    auditor.sign(folder, "officer", "reject", key=officer)
    assert auditor.verify(folder).status == "awaiting a decision"
    with pytest.raises(InputError, match="departs from the officer"):
        auditor.sign(folder, "controller", "approve", key=controller)
    auditor.sign(folder, "controller", "approve", "The benefit outweighs it.", key=controller)
    found = auditor.verify(folder)
    assert found.is_approved
    assert [each.overrules for each in found.signatures] == [False, True]


def test_approving_a_failed_audit_needs_a_reason(audits, signers):
    with pytest.raises(InputError, match="verdict is “fail”"):
        auditor.sign(audits / "first", "controller", "approve", key=signers["controller"])


def test_later_advice_reopens_a_decision_and_a_later_decision_replaces_it(approved, signers):
    auditor.sign(approved, "officer", "reject", key=signers["officer"])
    assert auditor.verify(approved).status == "awaiting a new decision"
    auditor.sign(approved, "controller", "reject", key=signers["controller"])
    found = auditor.verify(approved)
    assert (found.status, found.is_valid, found.is_approved) == ("rejected", True, False)
    assert [each.is_replaced for each in found.signatures] == [True, True, False, False]


def test_deleting_the_annex_leaves_the_signatures_valid(approved):
    for path in list(approved.glob("pictures.*")):
        path.unlink()
    assert auditor.verify(approved).is_approved


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda x: rewrite(x / "report.html", "Fail.", "Pass."), "report.html has changed"),
        (lambda x: (x / "report.pdf").unlink(), "report.pdf is missing"),
        (lambda x: (x / "results.json").write_text("{"), "results.json has changed"),
        (
            lambda x: rewrite(x / "results.json", '"tolerance": 0.05', '"tolerance": 0.9'),
            "tolerance of “marked” went from 0.05 to 0.9",
        ),
        (
            lambda x: rewrite(signed_paths(x)[1], "is masked", "is gone"),
            "changed after it was signed",
        ),
        (lambda x: signed_paths(x)[0].unlink(), "saw before signing is gone"),
    ],
)
def test_verify_names_what_changed(approved, change, named):
    change(approved)
    found = auditor.verify(approved)
    assert not found.is_valid
    assert named in " ".join(found.problems)


def test_a_new_model_never_inherits_an_approval(approved, audits, run):
    shutil.copytree(approved / "reviews", audits / "second/reviews")
    assert (
        "The results are for another model than was signed."
        in auditor.verify(audits / "second").problems
    )
    with pytest.raises(InputError, match="is signed, and is never rewritten"):
        run(toy.unbiased(), out=approved, overwrite=True)
    with pytest.raises(InputError, match="is signed, and is never rewritten"):
        auditor.render_report(approved)
    assert auditor.render_report(approved, audits / "copy").exists()
    assert auditor.verify(approved).is_approved


def test_only_keys_that_the_verifier_trusts_for_the_role_count(audits, signers, tmp_path):
    folder = audits / "second"
    stranger = make_key("The controller", folder / "key")
    for signer in (stranger, signers["officer"]):
        auditor.sign(folder, "controller", "approve", key=signer)
    found = auditor.verify(folder)
    assert sum("do not trust for the controller" in each for each in found.problems) == 2
    assert not found.is_approved
    with pytest.raises(InputError, match="inside the audit's folder"):
        auditor.verify(folder, [folder / "key.pub"])


def test_a_report_of_other_results_is_not_signed(audits, signers):
    shutil.copy(audits / "second/report.html", audits / "first")
    with pytest.raises(InputError, match="made from other results"):
        auditor.sign(audits / "first", "officer", "reject", key=signers["officer"])


def test_a_model_file_is_checked_against_the_audited_one(folder, signers, tmp_path):
    weights, other = tmp_path / "w.pt", tmp_path / "other.pt"
    for path in (weights, other):
        torch.save(toy.learner().state_dict() | {"0.bias": torch.rand(8)}, path)
    config = toy.write_config(folder, "learner")
    rewrite(config, "[model]", f"[model]\nweights = '{weights}'")
    auditor.audit(config, tmp_path / "out")
    auditor.sign(tmp_path / "out", "officer", "reject", key=signers["officer"])
    assert auditor.verify(tmp_path / "out", model=[weights]).is_valid
    assert (
        "not the model that was audited"
        in auditor.verify(tmp_path / "out", model=[other]).problems[0]
    )


def test_reviewers_at_once_lose_nothing(audits, signers):
    folder = audits / "first"

    def review(number):
        add_comment(folder, "A reviewer", f"Remark {number}", "marked")
        auditor.sign(folder, "officer", "reject", key=signers["officer"])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(review, range(16)))
    assert len({each.text for each in comments_in(folder)[0]}) == len(signed_paths(folder)) == 16
    assert auditor.verify(folder).is_valid


def test_a_key_is_private_and_may_have_a_passphrase(tmp_path):
    made = make_key("The officer", tmp_path / "key", "secret")
    assert (tmp_path / "key").stat().st_mode & 0o077 == 0
    assert load_signer(tmp_path / "key", passphrase="secret").public == made.public
    with pytest.raises(NeedsPassphrase):
        load_signer(tmp_path / "key")
    with pytest.raises(InputError, match="exists"):
        make_key("Another", tmp_path / "key")


def test_released_reviews_still_verify(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "released/review-1.zip").extractall(tmp_path)
    assert auditor.verify(tmp_path / "audit", [tmp_path / "trusted-keys"]).is_approved
    assert [each.text for each in comments_in(tmp_path / "audit")[0]] == ["A remark."]


def test_the_commands_work_from_the_shell_without_torch(audits, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}

    def shell(*arguments):
        command = [sys.executable, "-m", "auditor", *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, input="")
        return done.returncode, done.stdout

    folder, key, trust = audits / "second", tmp_path / "key", ("--trust", tmp_path / "trusted")
    (tmp_path / "trusted").write_text(shell("keygen", "The controller", "--key", key)[1])
    assert shell("report", folder)[0] == 0
    assert "fail to pass" in shell("compare", audits / "first", folder)[1]
    assert shell("verify", folder, *trust) == (1, "Status: not signed\n")
    assert shell("sign", folder, "--as", "controller", "--outcome", "reject", "--key", key)[0] == 0
    assert [shell("verify", folder, *trust, *more)[0] for more in ([], ["--approved"])] == [0, 1]


def test_a_receipt_shows_that_the_newest_signature_was_deleted(approved, signers):
    receipt = auditor.sign(
        approved, "controller", "reject", "On reflection.", key=signers["controller"]
    ).receipt
    assert auditor.verify(approved, includes=[receipt]).is_valid
    signed_paths(approved)[-1].unlink()
    assert not auditor.verify(approved, includes=[receipt]).is_valid


def test_a_signature_in_the_wrong_role_is_voided_by_the_right_one(audits, signers):
    for role in ("controller", "officer"):
        auditor.sign(audits / "second", role, "approve", key=signers["officer"])
    found = auditor.verify(audits / "second")
    assert (found.is_valid, found.status) == (True, "awaiting a decision")
