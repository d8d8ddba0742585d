"""Connects Python to the `frit` command's session: its streams, its warnings, its variables and its exit."""

import atexit
import builtins
import io
import os
import signal
import sys
import types
import warnings
from typing import Any, TextIO

from . import _native


class Stream(io.TextIOBase):
    """Writes to frit's stream of the same name, and so to the terminal or the cell."""

    encoding = "utf-8"
    errors = "backslashreplace"

    def __init__(self, name: str) -> None:
        self._name = name
        self._original: TextIO = getattr(sys, name)
        self.name = f"<{name}>"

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


class Main(types.ModuleType):
    """The program's variables, in which `pickle` and `unittest` look for its functions and classes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return _native.main_globals()[name]
        except KeyError:
            raise AttributeError(f"module '__main__' has no attribute '{name}'") from None

    def __dir__(self) -> list[str]:
        return list(_native.main_globals())


def _show_warning(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
    """Leaves it to frit's filters, which are those that the program has set."""
    try:
        warn = _native.builtin("warnings.warn", None, True)
    except RuntimeError:
        # This is another thread.
        print(f"{category.__name__}: {message}", file=sys.stderr)
    else:
        warn(message if isinstance(message, Warning) else category(message))


def connect() -> None:
    originals = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = Stream("stdout"), Stream("stderr")

    def leave() -> None:
        sys.stdout, sys.stderr = originals
        signal.signal(signal.SIGINT, signal.default_int_handler)

    os.register_at_fork(before=sys.stdout.flush, after_in_child=leave)
    builtins.input = lambda prompt="": _native.builtin("input", None, True)(prompt)  # type: ignore[assignment]
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    # The command's own module stays alive, since its frame is still running.
    Main.command = sys.modules["__main__"]  # type: ignore[attr-defined]
    sys.modules["__main__"] = Main("__main__")
    # The first to be registered runs last.
    atexit.register(_native.wind_up)
