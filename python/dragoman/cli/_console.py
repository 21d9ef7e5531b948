"""Makes the standard streams behave alike on all systems."""

import errno
import os
import sys
from io import TextIOWrapper
from typing import TextIO

_VIRTUAL_TERMINAL_PROCESSING = 0x0004


def use_utf8() -> None:
    """Windows would write to pipes and files in a code page that lacks most scripts."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def enable_styles(stream: TextIO) -> bool:
    """Whether `stream` shows escape codes as styles. A Windows console is first asked to."""
    if not stream.isatty() or os.environ.get("NO_COLOR"):
        return False
    if sys.platform != "win32":
        return True
    import ctypes
    import msvcrt
    from ctypes import wintypes

    kernel = ctypes.windll.kernel32
    handle = wintypes.HANDLE(msvcrt.get_osfhandle(stream.fileno()))
    mode = wintypes.DWORD()
    if not kernel.GetConsoleMode(handle, ctypes.byref(mode)):
        return False
    return bool(kernel.SetConsoleMode(handle, mode.value | _VIRTUAL_TERMINAL_PROCESSING))


def reader_has_left(error: Exception) -> bool:
    """Whether `error` came of writing to a pipe that its reader has closed, as `head` does."""
    if isinstance(error, BrokenPipeError):
        return True
    if not isinstance(error, OSError) or error.errno != errno.EINVAL:
        return False
    # Windows calls it an invalid argument, which other things can be too.
    try:
        sys.stdout.flush()
    except OSError:
        return True
    return False
