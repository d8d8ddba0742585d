"""The program and the files beside it as Python's modules, in which `pickle` and `unittest` look for classes."""

import importlib.machinery
import os
import sys
import types
from collections.abc import Sequence
from typing import Any

from . import _native

_own_attributes = vars(types.ModuleType)["__dict__"].__get__


class UsersModule(types.ModuleType):
    """Leaves its variables to frit, so that the file runs once."""

    def __getattr__(self, name: str) -> Any:
        try:
            return _native.users_module(self.__name__)[name]
        except KeyError:
            raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'") from None

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, UsersModule):
            super().__setattr__(name, value)
        else:
            _native.users_module(self.__name__)[name] = value

    def __dir__(self) -> list[str]:
        return list(_native.users_module(self.__name__))

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        """A copy, for `doctest`. Python's own code reads a module's attributes this way too, and must not run frit."""
        own: dict[str, Any] = _own_attributes(self)
        is_asked_for = sys._getframe(1).f_globals.get("__name__") in ("doctest", "__main__")
        return own | {name: getattr(self, name) for name in dir(self)} if is_asked_for else own


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> Any:
        """Takes over if Python would run the very file that frit does, or knows of none."""
        try:
            file = _native.users_file(name)
        except RuntimeError:
            # This is another thread.
            return None
        if file is None:
            return None
        theirs = importlib.machinery.PathFinder.find_spec(name, path)
        if theirs and theirs.origin and not os.path.samefile(theirs.origin, file):
            return None
        spec = importlib.machinery.ModuleSpec(name, self, origin=str(file))  # type: ignore[arg-type]
        spec.has_location, spec.submodule_search_locations = True, theirs.submodule_search_locations if theirs else None
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> UsersModule:
        _native.users_module(spec.name)
        return UsersModule(spec.name)

    def exec_module(self, module: UsersModule) -> None:
        """frit has run it."""


# The command's own module stays alive, since its frame is still running.
_command = sys.modules["__main__"]


def connect() -> None:
    sys.modules["__main__"] = UsersModule("__main__")
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _Finder())
