"""What the interpreter asks of Python: see `Interpreter::ask_python`. `NotImplemented` is no answer."""

import builtins
import importlib.util
import operator
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from . import _native, _proxies, _real

ANSWERS: dict[str, Callable[..., Any]] = {
    "is_instance": isinstance,
    "is_subclass": issubclass,
    "parent": super,
    "set_attribute": setattr,
}

# These work on a few items of a list in place, and their C versions would need a copy of it for each call. So frit
# runs the source that Python has for them.
_RUN_BY_FRIT = ("heapq", "bisect")

# What these change would be a converted copy, or the real library's settings, and frit's own would stay as they were.
_NEVER_REAL = """setdiag resize eliminate_zeros sum_duplicates sort_indices prune setflags set_printoptions printoptions
    seed get_state set_state""".split()

if _native.is_command():
    from . import _session

    _session.connect()


def _answer(function: Callable[..., Any]) -> Callable[..., Any]:
    ANSWERS[function.__name__] = function
    return function


@_answer
def seed(value: Any) -> None:
    # frit takes a seed of any size.
    _real.pass_on("seed", lambda numpy: numpy.random.seed(value % 2**32 if isinstance(value, int) else value))


@_answer
def set_print_options(options: dict[str, Any]) -> None:
    _real.pass_on("print options", lambda numpy: numpy.set_printoptions(**options))


_error_modes = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


@_answer
def error_modes() -> tuple[str, ...]:
    return tuple(_error_modes.values())


@_answer
def set_error_modes(otherwise: str | None, modes: tuple[str | None, ...]) -> None:
    for (name, before), mode in zip(_error_modes.items(), modes, strict=True):
        _error_modes[name] = mode or otherwise or before
    _real.pass_on("error modes", lambda numpy: numpy.seterr(**_error_modes))


@_answer
def take_warning(warning: Warning) -> bool:
    return _native.is_command() and _session.take_warning(warning)


@_answer
def in_place(method: str, target: Any, right: Any) -> Any:
    """No answer, if the result is the target."""
    result = getattr(operator, method)(target, right)
    return NotImplemented if result is target else result


@_answer
def buffer_bytes(thing: Any) -> Any:
    try:
        return memoryview(thing).tobytes()
    except TypeError:
        return NotImplemented


@_answer
def set_variable(name: str, value: str) -> None:
    os.environ[name] = value


@_answer
def executable() -> str:
    return sys.executable


@_answer
def set_arguments(arguments: list[str]) -> None:
    if _native.is_command():
        sys.argv = arguments


@_answer
def import_module(name: str, folders: list[str], arguments: list[str]) -> Any:
    """The module, or the path of a source for frit to run. The lists are frit's `sys.path` and `sys.argv`."""
    set_arguments(arguments)
    # They come last, so that a script called `signal.py` does not break every package.
    sys.path += [folder for folder in map(os.fspath, folders) if folder not in sys.path]
    root = name.partition(".")[0]
    if root.startswith("_") and root[1:] in _RUN_BY_FRIT:
        return NotImplemented
    if root in _RUN_BY_FRIT or any(os.path.isdir(os.path.join(folder, root)) for folder in folders):
        origin = getattr(importlib.util.find_spec(root), "origin", None)
        if origin is None:
            # It is only a folder of the user's.
            return NotImplemented
        if name in _RUN_BY_FRIT and origin.endswith(".py") and os.path.isfile(origin):
            return origin
    module = _real.import_if_installed(name)
    if module is None:
        return NotImplemented
    _real.tell(name)
    return module


@_answer
def module_member(module: str, name: str) -> Any:
    found = _real.member(module, name)
    if found is not NotImplemented and (callable(found) or isinstance(found, types.ModuleType)):
        _real.tell(f"{module}.{name}")
    return found


@_answer
def other_members(name: str, known: tuple[str, ...]) -> dict[str, Any]:
    """What `import *` takes from the real module, beside frit's own."""
    module = _real.import_if_installed(name)
    return {member: getattr(module, member) for member in getattr(module, "__all__", ()) if member not in known}


@_answer
def bare_name(name: str, has_numpy: bool) -> Any:
    if hasattr(builtins, name) and name != "_":
        return getattr(builtins, name)
    return (
        module_member("numpy", name)
        if has_numpy and name in importlib.import_module("numpy").__all__
        else NotImplemented
    )


@_answer
def attribute(thing: Any, name: str) -> Any:
    if isinstance(thing, _native.Object):
        return NotImplemented
    if name == "ctypes" and hasattr(thing, "base"):
        _native.expose(thing.base if isinstance(thing.base, type(thing)) else thing, thing.ctypes.data)
    return getattr(thing, name, NotImplemented)


@_answer
def copy(thing: Any, is_deep: bool) -> Any:
    module = importlib.import_module("copy")
    return module.deepcopy(thing) if is_deep else module.copy(thing)


@_answer
def peek(thing: Any, name: str) -> Any:
    """The same, unless that would run a property."""
    import inspect

    member = inspect.getattr_static(thing, name, None)
    return NotImplemented if isinstance(member, property) else getattr(thing, name, NotImplemented)


@_answer
def class_has(path: str, name: str) -> Any:
    """Whether the real version of one of frit's classes has an attribute."""
    module, _, class_name = path.rpartition(".")
    if path == "scipy.stats._FrozenNormal":
        path, real = "scipy.stats.norm", _real.counterpart(module, "rv_continuous")
    else:
        real = sys.stdout if path == "TextIO" else _real.counterpart(module, class_name)
    if real is None or not hasattr(real, name) or name in _NEVER_REAL:
        return NotImplemented
    _real.tell(f"{path}.{name}")
    return True


@_answer
def call_real(
    owner: str | None, name: str, refusal: tuple[str, str] | None, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """With no owner, it is a method. `refusal` is frit's error, by class and text, which stands if this agrees."""
    if name in _NEVER_REAL or name.startswith("_") or (owner is None and isinstance(args[0], _native.Object)):
        return NotImplemented
    if owner is None:
        cls = type(args[0])
        path, function = f"{cls.__module__.split('._')[0]}.{cls.__name__}.{name}", getattr(cls, name, None)
    else:
        path, function = f"{owner}.{name}", _real.counterpart(owner, name)
    if not callable(function):
        return NotImplemented
    if refusal is None:
        return function(*args, **keywords)
    try:
        result = function(*args, **keywords)
    except Exception as error:
        if isinstance(error, TypeError) or refusal[0] in [cls.__name__ for cls in type(error).__mro__]:
            return NotImplemented
        raise
    _real.tell(path, refusal[1])
    return result


_unfinalised: list[Callable[[], None]] = []


def _deferring(finalise: Callable[[Any], None]) -> Callable[[Any], None]:
    """frit may let go of an instance in the midst of its work. Its `__del__` then waits for the end of the input."""

    def method(self: Any) -> None:
        if _native.can_enter():
            finalise(self)
        else:
            _unfinalised.append(lambda: finalise(self))

    return method


@_answer
def new_class(name: str, bases: tuple[Any, ...], members: dict[str, Any], keywords: dict[str, Any]) -> type:
    """A class of Python's, for a `class` statement that needs one. Its methods stay frit's."""
    for base in bases:
        if isinstance(base, _proxies.ProxyClass):
            raise TypeError(
                f"{name} cannot derive both from Python's classes and from {base.__name__}, which is frit's"
            )
    if isinstance(members.get("__new__"), _native.Callable):
        members["__new__"] = staticmethod(members["__new__"])
    members.setdefault("__module__", "__main__")
    for hook in ("__init_subclass__", "__class_getitem__"):
        if isinstance(members.get(hook), _native.Callable):
            members[hook] = classmethod(members[hook])

    if "__del__" in members:
        members["__del__"] = _deferring(members["__del__"])

    def fill(namespace: dict[str, Any]) -> None:
        for member, value in members.items():
            namespace[member] = value

    return types.new_class(name, bases, keywords, fill)


@_answer
def numpy_random() -> Any:
    return importlib.import_module("numpy.random")


@_answer
def conclude(is_input: bool) -> None:
    """Comes at the end of a script, or of a cell or an input at the prompt."""
    while _unfinalised:
        _unfinalised.pop(0)()
    if is_input and "frit._figures" in sys.modules:
        sys.modules["frit._figures"].show_open_figures()
