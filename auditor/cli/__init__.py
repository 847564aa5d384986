"""The command line. Its exit status never lets a crash pass for a verdict."""

import io
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import NoReturn

import click

from auditor.cli.commands import commands
from auditor.errors import InputError

BAD_INPUT, FAULT, INTERRUPTED = 2, 4, 130
SHARED = {"fit", "audit", "retrain"}  # the commands that several processes work on


def main(arguments: Sequence[str] | None = None, *, is_torchrun: bool = False) -> NoReturn:
    # A cancelled CI job cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(_status(arguments, _run_together if is_torchrun else _run))


def _run(arguments: Sequence[str]) -> int:
    return int(commands.main(arguments, "auditor", standalone_mode=False) or 0)


def _run_together(arguments: Sequence[str]) -> int:
    """The leader alone prints, gives the verdict and does the jobs that are not shared."""
    from auditor import team

    with team.together():
        if not SHARED & {*arguments[:1]}:
            return team.by_leader(_run)(arguments) * team.leads()
        with redirect_stdout(sys.stdout if team.leads() else io.StringIO()):
            return _run(arguments) * team.leads()


def _status(arguments: Sequence[str] | None, run: Callable[[Sequence[str]], int]) -> int:
    try:
        return run(sys.argv[1:] if arguments is None else arguments)
    except click.ClickException as error:
        error.show()
        return BAD_INPUT
    except InputError as error:
        click.echo(f"Error: {error}", err=True)
        return BAD_INPUT
    except BaseException as error:
        # Click also turns an EOFError, which is a fault, into Abort.
        if isinstance(error, KeyboardInterrupt) or isinstance(error.__cause__, KeyboardInterrupt):
            click.echo("Interrupted. Run the same command to go on from here.", err=True)
            return INTERRUPTED
        traceback.print_exc()
        click.echo("Internal fault: the job did not finish, and gives no verdict.", err=True)
        return FAULT
