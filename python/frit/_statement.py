"""Lets an expression over another library's memory stay lazy until its statement ends, and no longer.

That library may write to its array at any time, and frit would not know. So whatever reads the memory must be computed
before Python goes on. Doing that after each operation would fuse nothing. This watches the caller's frame instead, as a
debugger does, for the first instruction that is no longer part of the expression.
"""

import opcode
import sys
from types import FrameType
from typing import Any

from . import _native

_PART_OF_AN_EXPRESSION = (
    "LOAD_",
    "BINARY_",
    "UNARY_",
    "COMPARE_",
    "CALL",
    "PRECALL",
    "KW_NAMES",
    "PUSH_",
    "BUILD_",
    "EXTENDED",
)
_GOES_ON = frozenset(code for name, code in opcode.opmap.items() if name.startswith(_PART_OF_AN_EXPRESSION))

_watched: list[FrameType] = []


def _is_frits(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "frit"


def watch() -> bool:
    """Says whether the end of the statement will be seen. It will not while a debugger is watching."""
    if sys.gettrace() is not None:
        return sys.gettrace() is _on_call and bool(_watched)
    frame: FrameType | None = sys._getframe(1) if sys._getframe().f_back else None
    while frame is not None and _is_frits(frame):
        frame = frame.f_back
    if frame is None:
        return False
    _watched.append(frame)
    frame.f_trace, frame.f_trace_opcodes = _on_step, True
    sys.settrace(_on_call)
    return True


def _end() -> None:
    sys.settrace(None)
    while _watched:
        frame = _watched.pop()
        frame.f_trace, frame.f_trace_opcodes = None, False
    _native.publish()


def _on_call(frame: FrameType, event: str, argument: Any) -> None:
    if not _is_frits(frame):
        _end()


def _on_step(frame: FrameType, event: str, argument: Any) -> Any:
    if event == "line" or (event == "opcode" and frame.f_code.co_code[frame.f_lasti] in _GOES_ON):
        return _on_step
    _end()
    return None
