"""Finds the real NumPy's, SciPy's or Python's version of a name, and says when frit's work goes to the host for it."""

import builtins
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

from . import _native

_LIBRARIES = {"numpy": "NumPy", "scipy": "SciPy"}
_told: set[str] = set()
_waiting: dict[str, Callable[[Any], object]] = {}


def import_if_installed(name: str) -> types.ModuleType | None:
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise
    _catch_up()
    return module


def member(module_name: str, name: str) -> Any:
    """A module's attribute or submodule, or `NotImplemented`."""
    module = import_if_installed(module_name)
    found = getattr(module, name, NotImplemented) if module else NotImplemented
    if found is NotImplemented and hasattr(module, "__path__"):
        return import_if_installed(f"{module_name}.{name}") or NotImplemented
    return found


def counterpart(owner: str, name: str) -> Any:
    """The real version of one of frit's built-ins, or `None`. With no name, it is the module."""
    # Its figures and its annotations are frit's own.
    if owner.startswith(("_", "matplotlib", "numba", "tqdm", "IPython", "frit")) or name.startswith("_"):
        return None
    if (owner, name) == ("builtins", "NoneType"):
        return type(None)
    if owner == "sys" and name:
        return getattr(sys, name, None)
    if owner == "ndarray":
        return getattr(importlib.import_module("numpy").ndarray, name, None)
    if isinstance(getattr(builtins, owner, None), type):
        return getattr(getattr(builtins, owner), name, None)
    return getattr(import_if_installed(owner), name, None) if name else import_if_installed(owner)


def tell(path: str, reason: str = "") -> None:
    """Gives one notice for each name of NumPy's or SciPy's."""
    library = _LIBRARIES.get(path.partition(".")[0])
    if library and path not in _told and not path.endswith("__"):
        _told.add(path)
        _native.notice(f"{path} runs in {library}, on the host" + (f" ({reason})" if reason else ""))


def pass_on(setting: str, change: Callable[[Any], object]) -> None:
    """Changes one of the real NumPy's settings as the program has frit's, as soon as anything has imported it."""
    _waiting[setting] = change
    _catch_up()


def _catch_up() -> None:
    while _waiting and "numpy" in sys.modules:
        _waiting.popitem()[1](sys.modules["numpy"])
