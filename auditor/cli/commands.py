"""Each command parses, calls and prints."""

from pathlib import Path
from typing import Any

import click

import auditor
from auditor.cli import reviewing
from auditor.cli.options import (
    FILE,
    FOLDER,
    PATH,
    cache_option,
    config_argument,
    extra_option,
    out_option,
    overwrite_option,
)

STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


@click.group(
    commands=dict(reviewing.commands.commands),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="counterfactual-auditor")
def commands() -> None:
    """Audit an image classifier for bias with causal counterfactuals."""


@commands.command()
@click.option("--images", required=True, type=PATH, help="A folder or a zip file.")
@click.option("--table", required=True, type=PATH, help="A table with a row for each image.")
@click.option(
    "--model",
    required=True,
    help="A model file or folder, a hub name, a torchvision architecture, or file.py:factory.",
)
@click.option("--weights", type=PATH, help="Weights for a factory, architecture or hub model.")
@click.option("--image-column", help="The column that names the images.  [default: a guess]")
@click.option("--label", help="The column with the true class.  [default: a guess]")
@click.option("--head", help="The output to audit, by name or from 0, where there are several.")
@click.option(
    "--out", type=FILE, default="audit.toml", show_default=True, help="The file to write."
)
@overwrite_option
def init(head: str | None, **options: Any) -> None:
    """Write a commented audit.toml, and say what was guessed."""
    from auditor.cli.preflight import print_start

    print_start(auditor.init(head=int(head) if head and head.isdecimal() else head, **options))


@commands.command()
@config_argument
@cache_option
def check(config: Path, cache: Path | None) -> None:
    """Find all problems with the config, data and model, and say what the audit needs."""
    from auditor.cli.preflight import print_checkup

    print_checkup(auditor.check(config, cache=cache))


@commands.command()
@config_argument
@out_option
@cache_option
@click.option("--pictures", is_flag=True, help="Add an annex of edited images (personal data).")
@extra_option("vae", "concepts", "stand-in", "canonical")
@overwrite_option
def audit(config: Path, out: Path, pictures: bool, **options: Any) -> int:
    """Run the tests, and write results.json, report.html and report.pdf.

    Exits with 0 if every test passes, 1 if one fails, and 3 if none fails but one is inconclusive.
    """
    from auditor.cli.summary import print_audit

    results = auditor.audit(config, out, pictures=pictures, **options)
    print_audit(results, out, pictures)
    return STATUS[results.verdict]


@commands.command()
@config_argument
@cache_option
def fit(config: Path, cache: Path | None) -> None:
    """Fit the counterfactual model ahead of an audit."""
    click.echo(f"The fit is in {auditor.fit(config, cache=cache).folder}")


@commands.command()
@config_argument
@click.option("--test", required=True, help="The test's name.")
@out_option
@cache_option
@overwrite_option
def generate(config: Path, test: str, out: Path, cache: Path | None, overwrite: bool) -> None:
    """Export one test's counterfactuals as PNG files, with labels.csv."""
    labels = auditor.generate(config, test, out, cache=cache, overwrite=overwrite)
    click.echo(f"Wrote {len(labels):,} counterfactuals to {out}. They are personal data.")


@commands.command()
@config_argument
@click.argument("image")
@out_option
@click.option(
    "--set",
    "given",
    multiple=True,
    metavar="NAME=VALUE",
    help="An attribute of the image.  [default: from its row in the table]",
)
@extra_option("ensemble", "concepts")
@cache_option
@overwrite_option
def explain(config: Path, image: str, out: Path, given: tuple[str, ...], **options: Any) -> None:
    """Explain the decision on one IMAGE, a file or a name in the table, in plain words."""
    from auditor.cli.summary import print_explanation

    for entry in (entry for entry in given if "=" not in entry):
        raise click.BadParameter(f"{entry!r} is not NAME=VALUE.", param_hint="--set")
    attributes = dict(entry.split("=", 1) for entry in given)
    print_explanation(auditor.explain(config, image, out, attributes=attributes, **options), out)


@commands.command()
@config_argument
@out_option
@click.option("--test", "tests", multiple=True, help="A test to cover.  [default: all that fail]")
@click.option("--budget", type=float, help="The most accuracy that may be lost.  [default: 0.01]")
@click.option(
    "--method",
    type=click.Choice(["counterfactuals", "reweighting"]),
    help="Which model to write; the report shows both.  [default: counterfactuals]",
)
@click.option(
    "--fresh-generator", is_flag=True, help="Audit with a second generator, at the cost of its fit."
)
@extra_option("vae", "concepts")
@cache_option
@overwrite_option
def retrain(config: Path, out: Path, **options: Any) -> int:
    """Fine-tune a copy of the model against its bias, and compare the two.

    Exits with 0 if it wrote a model, and 1 if none kept to the budget for accuracy.
    """
    from auditor.cli.summary import print_retraining

    record = auditor.retrain(config, out, **options)
    print_retraining(record, out)
    return 0 if record.comparison else 1


@commands.command()
@config_argument
@cache_option
def clean(config: Path, cache: Path | None) -> None:
    """Erase the stored fits and edits."""
    click.echo(f"Fits erased, with their edits: {auditor.clean(config, cache=cache)}")


@commands.command()
@click.option(
    "--out", type=FOLDER, default="reports/demo", show_default=True, help="The folder to write to."
)
@overwrite_option
def demo(out: Path, overwrite: bool) -> None:
    """Train a digit classifier with a shortcut, audit it and retrain it, offline."""
    from auditor.cli.summary import print_audit, print_retraining

    found = auditor.run_demo(out, overwrite=overwrite)
    print_audit(found.results, out, True, {name: both[0] for name, both in found.truth.items()})
    print_retraining(found.retraining, out / "retrained", found.truth)
