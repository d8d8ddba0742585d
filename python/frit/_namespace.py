"""Makes one of frit's modules a module of Python's."""

import sys
import types
from typing import Any

from . import _native, _real

_MISSING = object()


def fill(module: types.ModuleType, path: str) -> None:
    """Gives it the names at `path`, each on first use. One that frit lacks is the real library's, after a notice."""
    names, submodules = _native.names(path)

    def find(name: str) -> Any:
        found = _MISSING if name.startswith("_") else _native.builtin(f"{path}.{name}", _MISSING, False)
        if found is _MISSING:
            found = NotImplemented if name.startswith("_") else _real.member(path, name)
            if found is NotImplemented:
                raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")
            if callable(found) and not isinstance(found, type):
                found = _on_host(f"{path}.{name}", found)
        setattr(module, name, found)
        return found

    vars(module).update(__getattr__=find, __dir__=lambda: sorted({*vars(module), *names}), __all__=names)
    # This makes it a package, whose submodules are already imported.
    vars(module).setdefault("__path__", [])
    for name in submodules:
        inner = sys.modules[f"{module.__name__}.{name}"] = types.ModuleType(f"{module.__name__}.{name}")
        fill(inner, f"{path}.{name}")
        setattr(module, name, inner)


def _on_host(path: str, real: Any) -> Any:
    def call(*args: Any, **keywords: Any) -> Any:
        _real.tell(path)
        return _native.call_builtin(path, real, args, keywords)

    call.__name__ = call.__qualname__ = path.rpartition(".")[2]
    call.__doc__, call.__wrapped__ = real.__doc__, real  # type: ignore[attr-defined]
    return call
