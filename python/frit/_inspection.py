"""Looks at Python's functions and tracebacks for frit: whose they are, what they take, and what to show of them."""

import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from ._callers import Variables


def package_of(thing: object) -> str:
    """The top-level package that defines a function, or the class of an object."""
    module = getattr(thing, "__module__", None) or type(getattr(thing, "__self__", thing)).__module__
    return str(module).partition(".")[0]


def takes_any_sequence(callee: object) -> bool:
    """Whether it reads a few items of a list that may be long, by index. A copy for each call would be quadratic."""
    random = sys.modules.get("random")
    return random is not None and isinstance(getattr(callee, "__self__", None), random.Random)


def takes_own_arrays(callee: object) -> bool:
    """Whether `frit.numpy` calls it with its own arrays, as it does the caller's functions."""
    return package_of(callee) not in ("numpy", "scipy", "frit", "builtins", "_operator", "math")


def help_for(thing: Any) -> tuple[str, str]:
    import inspect

    name = str(getattr(thing, "__name__", type(thing).__name__))
    try:
        name += str(inspect.signature(thing))
    except (TypeError, ValueError):
        pass
    return name, inspect.getdoc(thing) or ""


def frames_of(traceback: types.TracebackType) -> list[tuple[str, int, str, str]]:
    """Innermost first. Of the frames inside an installed package, only those at which the call enters and ends."""
    import linecache
    import sysconfig

    def walk(link: types.TracebackType | None) -> Iterator[tuple[str, int, str]]:
        while link is not None:
            code = link.tb_frame.f_code
            is_own = code.co_filename.startswith((os.path.dirname(__file__) + os.sep, "<frozen importlib"))
            if not (is_own or isinstance(link.tb_frame.f_globals, Variables)):
                yield code.co_filename, link.tb_lineno or 0, code.co_name
            link = link.tb_next

    roots = [sysconfig.get_path(name) + os.sep for name in ("purelib", "platlib", "stdlib")]
    frames, shown = list(walk(traceback)), []
    for position, (file, line, function) in enumerate(frames):
        root = next((root for root in roots if file.startswith(root)), "")
        if not root or position in (0, len(frames) - 1):
            shown.append((file.removeprefix(root), line, function, linecache.getline(file, line).strip()))
    return shown[::-1]
