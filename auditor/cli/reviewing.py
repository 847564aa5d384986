"""The commands that work on stored audits. None imports torch."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import auditor
from auditor.cli.options import FILE, FOLDER, PATH, overwrite_option

if TYPE_CHECKING:
    from auditor.review.keys import Signer

PASSPHRASE = "AUDITOR_PASSPHRASE"

commands = click.Group()
folder_argument = click.argument("folder", metavar="DIR", type=FOLDER)
key_option = click.option("--key", type=FILE, help="An Ed25519 key.  [default: that from keygen]")
name_option = click.option("--name", help="Who signs.  [default: the name in the key's .pub file]")
trust_option = click.option(
    "--trust", multiple=True, type=FILE, help="A list of trusted keys.  [default: your own list]"
)


@commands.command()
@folder_argument
@click.option("--out", type=FOLDER, help="Write there, and leave DIR as it is.")
@overwrite_option
def report(folder: Path, out: Path | None, overwrite: bool) -> None:
    """Render the report again from the stored results. A signed folder is never rewritten."""
    click.echo(f"Report: {auditor.render_report(folder, out, overwrite=overwrite)}")


@commands.command()
@click.argument("before", type=FOLDER)
@click.argument("after", type=FOLDER)
@click.option("--out", type=FOLDER, help="Also write it there, as HTML and PDF.")
@overwrite_option
def compare(before: Path, after: Path, out: Path | None, overwrite: bool) -> None:
    """Show two audits side by side, and what got worse."""
    from auditor.cli.summary import print_comparison

    print_comparison(auditor.compare(before, after, out, overwrite=overwrite))


@commands.command()
def schema() -> None:
    """Print the JSON Schema of results.json."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    click.echo(json.dumps(dialect | auditor.Results.model_json_schema(), indent=1))


@commands.command()
@click.argument("folder", metavar="[DIR]", type=FOLDER, default=".")
@key_option
@name_option
@trust_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
def review(folder: Path, key: Path | None, name: str | None, browser: bool, **options: Any) -> None:
    """Read, compare, comment on and sign the audits under DIR, in a browser."""
    from auditor.review.keys import own_key_path

    signer = _signer(key, name) if key or own_key_path().exists() else None
    with auditor.serve_review(folder, signer=signer, open_browser=browser, **options) as address:
        click.echo(f"Open {address}\nThe address is a secret. Stop with Ctrl-C.")
        while True:
            time.sleep(1)


@commands.command()
@click.argument("name")
@key_option
def keygen(name: str, key: Path | None) -> None:
    """Make a signing key for NAME, and print the line that verifiers need."""
    from auditor.review.keys import make_key, own_key_path, own_trust_path

    passphrase = os.environ.get(PASSPHRASE, "")
    if not passphrase and sys.stdin.isatty():
        passphrase = click.prompt("Passphrase (or none)", "", True, True, show_default=False)
    signer = make_key(name, key, passphrase)
    click.echo(
        f"Wrote {key or own_key_path()}; keep it to yourself. Whoever verifies adds this line to "
        f"their list of trusted keys, here {own_trust_path()}, after 'officer' or 'controller':",
        err=True,
    )
    click.echo(f"{signer.public} {signer.name}")


@commands.command()
@folder_argument
@click.option(
    "--as",
    "role",
    required=True,
    type=click.Choice(["officer", "controller"]),
    help="The officer advises, and the controller decides.",
)
@click.option("--outcome", required=True, type=click.Choice(["approve", "conditions", "reject"]))
@click.option("--reason", default="", help="Needed to overrule, or to approve without a pass.")
@key_option
@name_option
def sign(folder: Path, key: Path | None, name: str | None, **options: Any) -> None:
    """Sign advice on the audit in DIR, or the decision."""
    from auditor.cli.terminal import show

    statement = auditor.sign(folder, key=_signer(key, name), **options)
    show(
        f"Signed by {statement.name}, as {statement.role}: {statement.outcome}.",
        f"Receipt: {statement.receipt}",
    )


@commands.command()
@folder_argument
@trust_option
@click.option("--model", multiple=True, type=PATH, help="A model that must be the audited one.")
@click.option("--includes", multiple=True, help="The receipt of a signature that must be there.")
@click.option("--approved", is_flag=True, help="Also require the controller's approval.")
def verify(folder: Path, trust: tuple[Path, ...], approved: bool, **options: Any) -> int:
    """Check the signatures in DIR. Exits with 1 if there is none, or anything does not match."""
    from auditor.cli.terminal import show

    found = auditor.verify(folder, trust, **options)
    for each in found.signatures:
        reason = f" Reason: {each.statement.reason}" if each.statement.reason else ""
        show(f"{each.statement.created}: {each.summary}{' (replaced)' * each.is_replaced}.{reason}")
    show(*(f"Mismatch: {problem}" for problem in found.problems), f"Status: {found.status}")
    return 0 if (found.is_approved if approved else found.is_valid) else 1


def _signer(key: Path | None, name: str | None) -> "Signer":
    from auditor.review.keys import NeedsPassphrase, load_signer

    with suppress(NeedsPassphrase):
        return load_signer(key, name)
    passphrase = os.environ.get(PASSPHRASE, "")
    if not passphrase and sys.stdin.isatty():
        passphrase = click.prompt("Passphrase", hide_input=True)
    return load_signer(key, name, passphrase)
