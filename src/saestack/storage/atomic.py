"""Write a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_writable(
    path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Fail now, and not after the work, if `atomic_write` couldn't write ``path``.

    Raises
    ------
    OSError
        If the path is a folder or read-only, or its folder is missing or read-only.
    ValueError
        If it is one of ``inputs``, under any name.
    """
    target = Path(path)
    for source in map(Path, inputs):
        if target.exists() and source.exists() and target.samefile(source):
            raise ValueError(f"{path} is also an input. Choose another name for the output.")
    if not _is_stream(target):
        _create_beside(target).unlink()


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path, with the same suffix, that replaces ``path`` if the block succeeds.

    After an error or Ctrl-C, ``path`` is as it was. A symbolic link is written through, and a
    replaced file keeps its permissions.
    """
    target = Path(path)
    if _is_stream(target):
        yield target
        return
    temporary = _create_beside(target)
    try:
        yield temporary
        with temporary.open("rb+") as stream:
            os.fsync(stream.fileno())
        temporary.replace(target.resolve())
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        cause = f"Can't write {target}: {os.strerror(error.errno)}."
        raise OSError(error.errno, f"{cause} Free some space, or write elsewhere.") from error
    finally:
        temporary.unlink(missing_ok=True)


def _is_stream(target: Path) -> bool:
    """Tell whether this is a pipe or device, which renaming over would destroy."""
    return target.is_fifo() or target.is_char_device()


def _create_beside(target: Path) -> Path:
    if target.is_dir():
        raise IsADirectoryError(f"Can't write {target}: it is a folder. Add a file name.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Can't write {target}: it is read-only. Choose another name.")
    folder = target.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Can't write {target}: there is no folder {folder}.")
    temporary = folder / f".partial-{secrets.token_hex(6)}{target.suffix}"
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(f"Can't write {target}: {error.strerror}.") from error
    if target.exists():
        shutil.copymode(target, temporary)
    return temporary
