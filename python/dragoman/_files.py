"""Writing a file so that it appears whole or not at all, and stays as private as it was."""

import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dragoman.errors import InputError

# Windows replaces no file that another program has open. Virus scanners and indexers open each new
# file for a moment, so these many seconds are waited between attempts.
_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_ACCESS_DENIED = 5
_SHARING_VIOLATION = 32


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a temporary path to write, which takes the place of `path` if the block succeeds."""
    final = _destination(path)
    temporary = _create_beside(final, path)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        rename(temporary, final)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raises now what `replacing` would raise after the work is done."""
    final = _destination(path)
    if sys.platform == "win32" and final.exists():
        try:
            final.open("rb+").close()
        except PermissionError:  # As for a document that is open in Word.
            raise _in_use(final) from None
    _create_beside(final, path).unlink()


def rename(source: Path, final: Path) -> None:
    """Renames `source` to `final`, as soon as no other program is in the way."""
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        try:
            source.replace(final)
        except PermissionError as error:
            if getattr(error, "winerror", None) not in (_ACCESS_DENIED, _SHARING_VIOLATION):
                raise
        else:
            return
    raise _in_use(final)


def _in_use(path: Path) -> PermissionError:
    return PermissionError(errno.EACCES, "Open in another program, or protected", os.fspath(path))


def create_like(path: Path, model: Path) -> None:
    """Creates an empty file with the owner and permissions of `model`, if that exists."""
    if not model.exists():
        path.touch(exist_ok=False)
        return
    path.touch(0o600, exist_ok=False)  # Nobody else may open it before it has its permissions.
    copy_permissions(model, path)


def copy_permissions(model: Path, path: Path) -> None:
    """Gives `path` the owner, group, mode and access list of `model`, as far as it is allowed."""
    wanted = model.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, wanted.st_gid)
            os.chown(path, wanted.st_uid, -1)  # Only root may give a file away.
    with suppress(PermissionError):  # Some file systems have no modes.
        shutil.copystat(model, path)
        os.utime(path)
        if path.stat().st_gid != wanted.st_gid:
            path.chmod(stat.S_IMODE(wanted.st_mode) & ~stat.S_IRWXG)


def _destination(path: str | os.PathLike[str]) -> Path:
    """The file that `path` names. As with `open`, links are followed and protection is heeded."""
    name = os.fspath(path)
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(Path(name).stat().st_mode):
            raise InputError(f"{name} is not a regular file, so it cannot be replaced.")
        if not os.access(name, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    return Path(os.path.realpath(name))


def _create_beside(final: Path, name: str | os.PathLike[str]) -> Path:
    temporary = final.with_name(f".{final.name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        create_like(temporary, final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(name)) from None
    return temporary
