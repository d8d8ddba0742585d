"""GPU array computing with only the driver. `frit.numpy` has the arrays, and `frit.jit` compiles a function's loops."""

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._jit import jit as jit

__version__ = _native.VERSION


def __getattr__(name: str) -> "Any":
    """`jit`, and the names that frit adds to Python's own, such as `grad`, `prange` and `sync`."""
    # Nothing is imported before it is needed, so that the command starts at once.
    import builtins

    found: Any
    if name == "jit":
        from . import _jit

        found = _jit.jit
    elif name.startswith("_") or name in ("numpy", "scipy") or hasattr(builtins, name):
        found = None
    else:
        found = _native.builtin(f"builtins.{name}", None, False)
    if found is None:
        raise AttributeError(f"module 'frit' has no attribute '{name}'")
    globals()[name] = found
    return found
