"""The command line: options in, messages out."""

import io
import os
import sys
from collections.abc import Sequence

import click
import lazy_loader  # type: ignore[import-untyped]

from saestack.cli.commands import saestack
from saestack.cli.messages import advised, printing

__getattr__ = lazy_loader.attach(__name__, ["demo"])[0]
_INTERRUPTED = 130


def main(args: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Any failure becomes one short message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with printing():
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
            return _fail(advised(error) or "Out of memory.", 1)
        return _fail(f"{type(error).__name__}: {error} (SAESTACK_TRACEBACK=1 shows where).", 1)


def _fail(message: str, status: int) -> int:
    click.echo(f"Error: {' '.join(message.split())}", err=True)
    return status
