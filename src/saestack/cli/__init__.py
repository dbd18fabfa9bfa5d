"""The command line: options in, messages out."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

import click

from saestack.cli.commands import saestack
from saestack.cli.messages import warn

_INTERRUPTED = 130
# The readers' advice, which names no option since Python's users get it too.
_OPTION_FOR = {
    "Say whether there is a header": "--header or --no-header",
    "Set the decimal mark": "--decimal",
    "et the delimiter": "--delimiter",
    "Set the encoding": "--encoding",
    "Set the layout": "--layout",
    "skip the lines above it": "--skip-rows",
    "Name the sheet to read": "--sheet",
}


def main(args: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Any failure becomes one short message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: warn(str(message))
            return saestack.main(args, "saestack", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "saestack"
        return _fail(f"{error.format_message()} See '{command} --help'.", error.exit_code)
    except click.Abort:
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("SAESTACK_TRACEBACK"):
            raise
        if isinstance(error, ValueError | OSError | ImportError | MemoryError):
            return _fail(str(error) or "Out of memory.", 1)
        return _fail(f"{type(error).__name__}: {error} (SAESTACK_TRACEBACK=1 shows where).", 1)


def _fail(message: str, status: int) -> int:
    for advice, option in _OPTION_FOR.items():
        message = message.replace(advice, f"{advice}, with {option}")
    click.echo(f"Error: {' '.join(message.split())}", err=True)
    return status
