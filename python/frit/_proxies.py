"""The classes by which Python sees frit's functions, objects, classes and exceptions."""

import collections
import collections.abc
import functools
import importlib
from collections.abc import Callable
from types import MethodType
from typing import Any

from . import _native

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
_PROTOCOLS = """len iter next reversed contains getitem setitem delitem bool int float complex index bytes abs neg pos
    invert round floor ceil trunc divmod rdivmod eq ne lt le gt ge hash call enter exit fspath array""".split()

# A proxy has those of these that frit's class has.
SPECIAL_METHODS = [f"__{name}__" for name in _PROTOCOLS + [way + name for name in _OPERATORS for way in ("", "r", "i")]]


def _own_attribute(name: str) -> property:
    """One that Python would otherwise find in the proxy's class."""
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
    __doc__ = _own_attribute("__doc__")  # type: ignore[assignment]
    __module__ = _own_attribute("__module__")  # type: ignore[assignment]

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

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _native.Object) and _call("isinstance", instance, cls._frit_class) is True

    def __subclasscheck__(cls, other: type) -> bool:
        return isinstance(other, ProxyClass) and _call("issubclass", other._frit_class, cls._frit_class) is True


def _call(path: str, *args: Any) -> Any:
    return _native.builtin(path, None, False)(*args)


def _forwarder(name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **keywords: _native.call_method(self, name, *args, **keywords)


def _as_array(self: _native.Object, dtype: Any = None, copy: bool | None = None) -> Any:
    import numpy

    return numpy.asarray(_native.call_method(self, "__array__"), dtype, copy=copy)


def _blank(cls: ProxyClass) -> Any:
    return _native.call_method(_native.builtin("object", None, True), "__new__", cls)


def _reduce(self: _native.Object) -> tuple[Any, ...]:
    return _blank, (type(self),), self.__dict__


def new_class(
    handle: Any, names: list[str], methods: dict[str, bool], bases: list[type]
) -> tuple[type, Callable[[], Any]]:
    """The class for one of frit's, and what makes an instance of it. A method is `False` if it is set to `None`."""
    module, qualified_name, name = names
    members: dict[str, Any] = {"__module__": module, "__qualname__": qualified_name}
    if bases:
        members |= {"__getattr__": _exception_attribute, "__str__": _exception_text}
        exception = type(name, tuple(bases), members)
        return exception, exception
    members |= {
        method: _forwarder(method) if is_set else None for method, is_set in methods.items() if method != "__call__"
    }
    members |= {"__slots__": (), "_frit_class": handle, "__reduce__": _reduce, "__setstate__": _set_state}
    members |= {
        "__copy__": lambda self: _call("copy.copy", self),
        "__deepcopy__": lambda self, _: _call("copy.deepcopy", self),
    }
    if methods.get("__array__"):
        members["__array__"] = _as_array
    base = _native.Callable if methods.get("__call__") else _native.Object
    cls: Any = ProxyClass(name, (base,), members)
    if name in ("list", "deque"):
        collections.abc.MutableSequence.register(cls)
    elif name == "dict":
        collections.abc.MutableMapping.register(cls)
    return cls, functools.partial(base.__new__, cls)


def _set_state(self: _native.Object, state: dict[str, Any]) -> None:
    self.__dict__.update(state)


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


@functools.cache
def _tuple_class(name: str, fields: tuple[str, ...], identity: int) -> Any:
    return collections.namedtuple(name.rpartition(".")[2], fields, rename=True)  # type: ignore[misc]


def named_tuple(name: str, fields: tuple[str, ...], items: tuple[Any, ...], identity: int = 0) -> Any:
    """`identity` tells apart those of frit's classes that look alike."""
    return _tuple_class(name, fields, identity)._make(items)


def text_array(strings: list[str], shape: list[int], width: int, is_writable: bool) -> Any:
    import numpy

    array = numpy.array(strings, f"U{width}").reshape(shape)
    # It is a copy, so a write would be lost.
    array.flags.writeable = is_writable
    return array


def real_instance(proxy: Any, module: str, name: str) -> Any:
    """NumPy's or SciPy's own version of one of frit's objects, over the same arrays. Any other stays a proxy."""
    import numpy

    if module == "scipy.sparse":
        import scipy.sparse

        is_coordinates = name.startswith("coo")
        parts = (proxy.data, (proxy.row, proxy.col)) if is_coordinates else (proxy.data, proxy.indices, proxy.indptr)
        matrix = getattr(scipy.sparse, name)(parts, shape=proxy.shape)
        # SciPy tidies the others in place, which would leave frit's with arrays of the wrong length.
        return matrix if is_coordinates or matrix.has_canonical_format else matrix.copy()
    if module == "scipy.sparse.linalg" and hasattr(proxy, "matvec"):
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator(proxy.shape, proxy.matvec, getattr(proxy, "rmatvec", None), dtype=proxy.dtype)
    match name:
        case "matrix":
            return numpy.asmatrix(proxy.A)
        case "_FrozenNormal":
            return importlib.import_module("scipy.stats").norm(proxy._loc[()], proxy._scale[()])
        case "finfo" | "iinfo":
            return getattr(numpy, name)(proxy.dtype)
        case "poly1d":
            return numpy.poly1d(proxy.coeffs, variable=proxy.variable)
        # Each use takes a seed from frit's stream, so a seeded program repeats itself.
        case "Generator":
            return numpy.random.default_rng(int(proxy.integers(2**62)))
        case "RandomState":
            return numpy.random.RandomState(int(proxy.randint(2**31)))
    return proxy
