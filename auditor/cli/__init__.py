"""The command line. Its exit status never lets a crash pass for a verdict."""

import io
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from auditor.cli.commands import commands
from auditor.errors import InputError

BAD_INPUT, FAULT, INTERRUPTED = 2, 4, 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # A cancelled CI job cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(_status(arguments))


def _status(arguments: Sequence[str] | None) -> int:
    try:
        return int(commands.main(arguments, "auditor", standalone_mode=False) or 0)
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
