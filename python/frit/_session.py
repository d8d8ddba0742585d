"""Connects Python to the `frit` command's session: its streams, its warnings and its exit."""

import atexit
import builtins
import io
import os
import signal
import sys
import warnings
from typing import Any, TextIO

from . import _modules, _native


class Stream(io.TextIOBase):
    """Writes to frit's stream of the same name, and so to the terminal or the cell."""

    encoding = "utf-8"
    errors = "backslashreplace"

    def __init__(self, name: str) -> None:
        self._name = name
        self._original: TextIO = getattr(sys, name)
        self.name = f"<{name.strip('_')}>"

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        _native.write(self._name, text if text.isascii() else text.encode(errors=self.errors).decode())
        return len(text)

    def flush(self) -> None:
        _native.flush(self._name)
        self._original.flush()

    def close(self) -> None:
        """It is the session's, and stays open."""

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._original.isatty()

    def fileno(self) -> int:
        # Whoever asks is about to write there.
        self.flush()
        return self._original.fileno()

    @property
    def buffer(self) -> Any:
        self.flush()
        return open(self._original.fileno(), "wb", buffering=0, closefd=False)

    def reconfigure(self, **settings: Any) -> None:
        """frit writes UTF-8, and passes on each line within a moment."""


# These stand for frit's own streams, and so do not follow when the program replaces `sys.stdout`.
FIRST_STREAMS = {stream.name: stream for stream in map(Stream, ["__stdout__", "__stderr__"])}


def _show_warning(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
    """Leaves it to frit's filters, which are those that the program has set."""
    try:
        warn = _native.builtin("warnings.warn", None, True)
    except RuntimeError:
        # This is another thread.
        print(f"{category.__name__}: {message}", file=sys.stderr)
    else:
        warn(message if isinstance(message, Warning) else category(message))


def take_warning(warning: Warning) -> bool:
    """Gives one of frit's to whatever in Python is gathering them, as `unittest` and `logging` do."""
    is_gathered = warnings.showwarning is not _show_warning
    if is_gathered:
        warnings.warn(warning, stacklevel=1)
    return is_gathered


def connect() -> None:
    originals = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = Stream("stdout"), Stream("stderr")

    def leave() -> None:
        sys.stdout, sys.stderr = originals
        signal.signal(signal.SIGINT, signal.default_int_handler)

    os.register_at_fork(before=sys.stdout.flush, after_in_child=leave)
    builtins.input = lambda prompt="": _native.builtin("input", None, True)(prompt)  # type: ignore[assignment]
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    # frit's filters decide about repeats too.
    warnings.simplefilter("always", append=True)
    _modules.connect()
    # The first to be registered runs last.
    atexit.register(_native.wind_up)
