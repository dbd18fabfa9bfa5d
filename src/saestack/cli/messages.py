"""What the commands print. Results go to standard output, and everything else to standard error."""

import errno
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from saestack.cli.options import FLAGS
from saestack.errors import DataWarning


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if hasattr(record, "is_result"):
            _echo(click.style(text[:9], bold=True) + text[9:], sys.stdout)
        else:
            _echo(text, sys.stderr)


@contextmanager
def printing() -> Iterator[None]:
    """Within this, the library's messages are printed, and each of its warnings once."""
    logger, printer = logging.getLogger("saestack"), _Printer()
    seen: set[tuple[type, str]] = set()

    def warn(warning: Warning | str, *_: object) -> None:
        keys = {(type(warning), each) for each in getattr(warning, "columns", ()) or [str(warning)]}
        if keys - seen:  # every chunk of a file may give it
            seen.update(keys)
            _echo(f"{click.style('Warning:', 'yellow', bold=True)} {advised(warning)}", sys.stderr)

    level = logger.level
    logger.addHandler(printer)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=DataWarning):
            warnings.showwarning = warn  # type: ignore[assignment]
            yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(level)


def advised(problem: Exception | str) -> str:
    """An error or a warning, and the option for the parameter that it names."""
    flag = FLAGS.get(getattr(problem, "parameter", ""))
    return f"{problem} See {flag.replace('/', ' or ')}." if flag else str(problem)


@contextmanager
def into_pipe(stream: TextIO) -> Iterator[None]:
    """Within this, writing stops quietly if the reader has gone, as `head` does."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is what Windows gives
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _echo(text: str, stream: TextIO) -> None:
    with into_pipe(stream):  # `fit … | head` must still save its model
        click.echo(text, stream)
