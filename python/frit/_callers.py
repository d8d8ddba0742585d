"""Frames of Python's that stand for frit's, since loggers, tracebacks and `DataFrame.query` look at their callers."""

import builtins
import functools
import types
from collections.abc import Callable
from typing import Any

from . import _native


class Variables(dict[str, Any]):
    """The globals of such a frame: what the running code of the program can name."""

    def __missing__(self, name: str) -> Any:
        return _native.variable(name)

    def copy(self) -> "Variables":
        return Variables(self)


_VARIABLES = Variables(__name__="__main__", __builtins__=builtins)


def _placed(function: Callable[..., Any], file: str, line: int, name: str) -> types.CodeType:
    """Its parameters get names that hide none of the program's."""
    code = function.__code__
    hidden = tuple(f".{parameter}" for parameter in code.co_varnames)
    return code.replace(co_filename=file, co_firstlineno=line, co_name=name or "<module>", co_varnames=hidden)


def caller_at(file: str, line: int, name: str) -> Callable[..., Any]:
    code = _placed(lambda callee, args, named: callee(*args, **named) if named else callee(*args), file, line, name)
    return types.FunctionType(code, _VARIABLES)


@functools.lru_cache
def _frame_at(file: str, line: int, name: str) -> Any:
    # A generator's frame keeps no caller's alive.
    return types.FunctionType(_placed(lambda: (yield), file, line, name), _VARIABLES)().gi_frame


def give_trace(exception: BaseException, places: list[tuple[str, int, str]]) -> None:
    """The innermost place comes first."""
    trace = None
    for place in places:
        trace = types.TracebackType(trace, _frame_at(*place), -1, place[1])
    exception.__traceback__ = trace
