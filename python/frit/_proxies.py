"""The classes by which Python sees frit's functions, objects, classes and exceptions."""

import collections
import collections.abc
import functools
import importlib
import io
from collections.abc import Callable
from types import MethodType
from typing import Any

from . import _native, _pickling
from ._pickling import handle_of

OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
_PROTOCOLS = """len iter next reversed contains getitem setitem delitem bool int float complex index bytes abs neg pos
    invert round floor ceil trunc divmod rdivmod eq ne lt le gt ge hash call enter exit fspath array""".split()

_SPECIAL_METHODS = [f"__{name}__" for name in _PROTOCOLS + [way + name for name in OPERATORS for way in ("", "r", "i")]]

# `_pickling.py` has defaults for these.
_OF_PICKLING = ["__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__getnewargs__"]

_INTERFACES = "Mapping MutableMapping Sequence MutableSequence Set MutableSet KeysView ValuesView ItemsView".split()


def names_to_forward(bases: list[type]) -> list[str]:
    """A proxy has those of these that frit's class has. A carrier must also hide the members of its base."""
    if not bases or issubclass(bases[0], BaseException):
        return _SPECIAL_METHODS + _OF_PICKLING
    public = [name for name in dir(bases[0]) if not name.startswith("_")]
    return [*_SPECIAL_METHODS, *_OF_PICKLING, "__missing__", "__repr__", "__str__", "__format__", *public]


def own_attribute(name: str) -> property:
    """Puts one of frit's attributes in the proxy's class, where Python looks first."""
    return property(lambda self: _native.Object.__getattr__(self, name))


class Routine(_native.Callable):
    """A built-in function or a bound method."""

    __slots__ = ()

    @property
    def __signature__(self) -> Any:
        from inspect import Parameter, Signature

        kind_of: Any = type(Parameter.POSITIONAL_ONLY)
        described = _native.parameters(self)
        return Signature(
            [Parameter(name, kind_of(kind), **dict(zip(["default"], given))) for name, kind, given in described]
        )

    def __copy__(self) -> "Routine":
        return self

    def __deepcopy__(self, memo: object) -> "Routine":
        return self


class Function(Routine):
    # Its module and its qualified name. A pool pickles it on a thread that cannot ask frit for them.
    __slots__ = ("_path",)
    __doc__ = own_attribute("__doc__")  # type: ignore[assignment]
    __module__ = own_attribute("__module__")  # type: ignore[assignment]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        if "<" in self._path[1]:
            raise TypeError(f"cannot pickle {self._path[1]}, which has no name at the top of its file")
        return _function_named, self._path


def _function_named(module: str, name: str) -> Any:
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except (AttributeError, RuntimeError):
        # A pool would wait for ever for a worker that failed to read its task.
        def refuse(*args: Any, **keywords: Any) -> None:
            advice = "multiprocessing's 'spawn' method has CPython run the script's functions"
            raise RuntimeError(f"{name} is frit's, and cannot run in another process: {advice}")

        return refuse


new_routine = functools.partial(_native.Callable.__new__, Routine)


def function_maker(path: tuple[str, str]) -> Callable[[], Function]:
    def make() -> Function:
        function = _native.Callable.__new__(Function)
        vars(Function)["_path"].__set__(function, path)
        return function

    return make


class ProxyClass(type):
    """Leaves calls and attributes to frit's class."""

    _frit_class: Any

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        return cls._frit_class(*args, **keywords)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls._frit_class, name)

    def __setattr__(cls, name: str, value: Any) -> None:
        setattr(cls._frit_class, name, value)

    def __delattr__(cls, name: str) -> None:
        delattr(cls._frit_class, name)

    def __instancecheck__(cls, instance: object) -> bool:
        if type(instance) is cls:
            return True
        is_frits = isinstance(instance, _native.Object) or isinstance(type(instance), ProxyClass)
        return is_frits and _call("isinstance", instance, cls._frit_class) is True

    def __subclasscheck__(cls, other: type) -> bool:
        return isinstance(other, ProxyClass) and _call("issubclass", other._frit_class, cls._frit_class) is True


def _call(path: str, *args: Any) -> Any:
    return _native.builtin(path, None, False)(*args)


def _forwarder(name: str) -> Any:
    if not name.startswith("__"):
        return property(lambda self: getattr(handle_of(self), name))
    return lambda self, /, *args, **keywords: _native.call_method(handle_of(self), name, *args, **keywords)


def _as_array(self: _native.Object, dtype: Any = None, copy: bool | None = None) -> Any:
    import numpy

    return numpy.asarray(_native.call_method(self, "__array__"), dtype, copy=copy)


def new_class(handle: Any, names: list[str], own: dict[str, bool], bases: list[type]) -> tuple[type, Any]:
    """The class for one of frit's, and what makes an instance of it. A member is `False` if it is set to `None`."""
    module, qualified_name, name = names
    members: dict[str, Any] = {"__module__": module, "__qualname__": qualified_name}
    if bases and issubclass(bases[0], BaseException):
        members |= {"__getattr__": _exception_attribute, "__str__": _exception_text}
        exception = type(name, tuple(bases), members | {"__reduce__": _pickling.reduce_exception})
        return exception, exception
    members |= _pickling.members_for(module, name)
    members |= {member: _forwarder(member) if is_set else None for member, is_set in own.items()}
    members |= {
        "_frit_class": handle,
        "__new__": lambda cls, *args: _native.call_method(handle, "__new__", handle, *args),
        "__copy__": lambda self: _call("copy.copy", self),
        "__deepcopy__": deep_copy,
    }
    if own.get("__array__"):
        members["__array__"] = _as_array
    if hasattr(handle, "__dataclass_fields__"):
        members |= _dataclass_members(handle)
    if bases:
        cls: Any = ProxyClass(name, tuple(bases), members | _CARRIER)
        return cls, functools.partial(_carrier, cls)
    base = _native.Callable if members.pop("__call__", None) else _native.Object
    is_file = (module, name) == ("builtins", "file")
    cls = ProxyClass(name, (base,), members | (_FILE if is_file else {}) | {"__slots__": ()})
    for interface in _INTERFACES:
        if _call("issubclass", handle, _native.builtin(f"collections.abc.{interface}", None, True)):
            getattr(collections.abc, interface).register(cls)
    if is_file:
        io.IOBase.register(cls)
    return cls, functools.partial(base.__new__, cls)


def deep_copy(self: Any, memo: object) -> Any:
    return _call("copy.deepcopy", self)


def _dataclass_members(handle: Any) -> dict[str, Any]:
    """Those by which Python's `dataclasses` knows one of its own."""
    import dataclasses

    def field(own: Any) -> tuple[str, Any, Any]:
        default = getattr(handle, own.name, dataclasses.MISSING)
        return own.name, own.type, dataclasses.field(default=default, init=own.init, repr=own.repr)

    fields = _native.call_method(_native.builtin("dataclasses", None, True), "fields", handle)
    model = dataclasses.make_dataclass("Model", [field(own) for own in fields], kw_only=True, init=False, repr=False)
    return {name: getattr(model, name) for name in ("__dataclass_fields__", "__dataclass_params__")}


def _read_into(self: _native.Object, buffer: Any) -> int:
    place = memoryview(buffer).cast("B")
    data = _native.call_method(self, "read", len(place))
    place[: len(data)] = data
    return len(data)


def _file_method(name: str) -> Callable[..., Any]:
    return lambda self, *args: _native.call_method(self, name, *args)


_FILE: dict[str, Any] = {name: _file_method(name) for name in ("read", "readline", "write")} | {"readinto": _read_into}

_CARRIER = {
    "__frit_carrier__": True,
    "__getattr__": lambda self, name: getattr(handle_of(self), name),
    "__setattr__": lambda self, name, value: setattr(handle_of(self), name, value),
}


def _carrier(cls: type, handle: _native.Object, payload: Any) -> Any:
    new: Any = cls.__mro__[1].__new__
    made = new(cls) if payload is None else new(cls, payload)
    vars(made)["__frit_value__"] = handle
    return made


def _base_of(mapping: dict[Any, Any]) -> Any:
    return collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict


def pairs_of(mapping: dict[Any, Any]) -> list[Any]:
    """Its keys and values in turn. Like `refill`, this runs none of a subclass's methods."""
    return [part for key in _base_of(mapping).__iter__(mapping) for part in (key, dict.__getitem__(mapping, key))]


def refill(mapping: dict[Any, Any], new: dict[Any, Any]) -> None:
    base = _base_of(mapping)
    base.clear(mapping)
    for key, value in new.items():
        base.__setitem__(mapping, key, value)


def _exception_attribute(self: BaseException, name: str) -> Any:
    if name.startswith("__") or "__frit_exception__" not in vars(self):
        raise AttributeError(name)
    return getattr(vars(self)["__frit_exception__"], name)


def _exception_text(self: BaseException) -> str:
    own = vars(self).get("__frit_exception__")
    return BaseException.__str__(self) if own is None else str(own)


def new_exception(cls: type[BaseException], args: tuple[Any, ...], own: object, filename: str | None) -> BaseException:
    """`own` is frit's exception, if that is of a class of the program's."""
    try:
        exception = cls(*args, *[filename][: filename is not None])
    except TypeError:
        # Some of Python's classes take more arguments than frit gives its own.
        exception = cls.__new__(cls, *args)
    if own is not None:
        vars(exception)["__frit_exception__"] = own
    return exception
