"""Lets an expression over another library's memory stay lazy until its statement ends, and no longer.

That library may write to its array at any time, and frit would not know. So whatever reads the memory must be computed
before Python goes on. Doing that after each operation would fuse nothing. This watches the caller's frame instead, as a
debugger does, for the first instruction that is no longer part of the expression, or that calls anything but frit.
"""

import dis
import functools
import opcode
import sys
from types import CodeType, FrameType, ModuleType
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

_VARIABLES = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")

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


@functools.lru_cache(maxsize=256)
def _callees(code: CodeType) -> dict[int, str | None]:
    """For each call, by its offset: the first variable in the callee's expression, such as `np` in `np.sin(x)`."""
    instructions, found = list(dis.get_instructions(code)), {}
    for end, call in enumerate(instructions):
        if call.opname.startswith(("CALL", "PRECALL")):
            last = end + (call.opname == "PRECALL")
            depth, start = 0, last + 1
            while depth < 1 and start > 0 and instructions[start - 1].opcode in _GOES_ON:
                start -= 1
                depth += dis.stack_effect(instructions[start].opcode, instructions[start].arg)
            names = [each.argval for each in instructions[start:last] if each.opname.startswith(_VARIABLES)]
            name = names[0] if depth >= 1 and names else None
            # One instruction may load two variables, of which the first may be another expression's.
            found[call.offset] = name[depth - 1] if isinstance(name, tuple) else name
    return found


def _calls_frit(frame: FrameType) -> bool:
    """C functions are not traced, and one of NumPy's could write to the shared memory."""
    callees = _callees(frame.f_code)
    if frame.f_lasti not in callees:
        return True
    name = callees[frame.f_lasti] or ""
    root = frame.f_locals.get(name, frame.f_globals.get(name))
    return isinstance(root, _native.Object) or (
        isinstance(root, ModuleType) and root.__name__.partition(".")[0] == "frit"
    )


def _on_step(frame: FrameType, event: str, argument: Any) -> Any:
    if event == "line" or (
        event == "opcode" and frame.f_code.co_code[frame.f_lasti] in _GOES_ON and _calls_frit(frame)
    ):
        return _on_step
    _end()
    return None
