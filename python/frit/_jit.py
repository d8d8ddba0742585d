"""`frit.jit`: runs a Python function's source in frit, so that its loops compile."""

import ast
import contextlib
import dis
import functools
import inspect
import sys
import sysconfig
import textwrap
import types
from collections.abc import Callable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar

from . import _native, _tensors

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# frit has versions of these, which its loops can compile.
_REPLACED = ("numpy", "scipy", "cupy", "math", "numba", "itertools", "operator", "functools")

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _spelt_out(function: types.FunctionType, definition: ast.FunctionDef, lines: list[str], shift: int) -> list[str]:
    """A method's lines, with what its class would add to `super()` and to a private name."""
    owner, changes = function.__qualname__.split(".")[-2:][0].lstrip("_"), []
    margin = len(lines[0]) - len(textwrap.dedent("".join(lines)).splitlines(keepends=True)[0])
    parameters = definition.args.posonlyargs + definition.args.args
    for node in ast.walk(definition):
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[]) if parameters:
                changes.append(
                    (node.end_lineno or 0, (node.end_col_offset or 0) - 1, f"__class__, {parameters[0].arg}")
                )
            case ast.Attribute(attr=name) if f"_{owner}{name}" in _names_in(function.__code__) and name[:2] == "__":
                changes.append((node.end_lineno or 0, (node.end_col_offset or 0) - len(name.encode()), f"_{owner}"))
    encoded = [line.encode() for line in lines]
    for line, column, text in sorted(changes, reverse=True):
        old = encoded[line - 1 - shift]
        encoded[line - 1 - shift] = old[: margin + column] + text.encode() + old[margin + column :]
    return [line.decode() for line in encoded]


def _source_of(function: types.FunctionType) -> str:
    """Its `def` alone, at the margin, on the lines that it has in its file."""
    lines, first = inspect.getsourcelines(function.__code__)
    text = textwrap.dedent("".join(lines))
    # A string with lines at the margin keeps the rest from being moved there.
    is_indented = text[:1].isspace()
    definition = ast.parse(f"if 1:\n{text}" if is_indented else text).body[0]
    definition = definition.body[0] if isinstance(definition, ast.If) else definition
    if not isinstance(definition, ast.FunctionDef) or function.__name__ == "<lambda>":
        raise TypeError("frit.jit takes a function that was made with def")
    outer = {*function.__code__.co_freevars}
    for node in ast.walk(definition):
        if isinstance(node, ast.Global) or (isinstance(node, ast.Nonlocal) and outer & {*node.names}):
            raise TypeError(
                f"frit.jit cannot assign to {node.names[0]}, which is outside {function.__name__}: return it"
            )
    lines = _spelt_out(function, definition, lines, is_indented)
    skipped = definition.lineno - 1 - is_indented
    # Only the first line is moved, so that the text of a string stays as it is.
    return "\n" * (first - 1 + skipped) + "".join(lines[skipped:]).lstrip()


class _Compiled:
    """A function in frit, and where it finds the names that it uses."""

    def __init__(self, function: types.FunctionType) -> None:
        code, signature = function.__code__, inspect.signature(function, follow_wrapped=False)
        defaults = {name: each.default for name, each in signature.parameters.items() if each.default is not each.empty}
        self.function, self.scope = _native.jitted(code.co_filename, _source_of(function), defaults)
        self._globals, self._names = function.__globals__, sorted({*_names_in(code)})
        self._cells = dict(zip(code.co_freevars, function.__closure__ or ()))

    def gather(self, scopes: dict[int, tuple[_native.Object, dict[str, Any]]]) -> _native.Object:
        """Adds its scope, and those of the functions that it can call, with the values that their names have now."""
        if id(self) not in scopes:
            values = {name: self._globals[name] for name in self._names if name in self._globals}
            for name, cell in self._cells.items():
                with contextlib.suppress(ValueError):
                    values[name] = cell.cell_contents
            for value in values.values():
                self._refuse_if_assigning(value)
            scopes[id(self)] = self.scope, values
            values.update({name: _in_frit(value, scopes) for name, value in values.items()})
        return self.function

    def _refuse_if_assigning(self, callee: Any) -> None:
        """It stays Python's, and frit would not see the variable change."""
        if isinstance(callee, types.FunctionType) and callee.__globals__ is self._globals:
            for name in _assigned_globals(callee.__code__).intersection(self._names):
                raise TypeError(f"frit.jit cannot follow {name}, to which {callee.__name__} assigns: have it returned")


@functools.lru_cache(maxsize=256)
def _assigned_globals(code: types.CodeType) -> frozenset[str]:
    return frozenset(each.argval for each in dis.get_instructions(code) if each.opname == "STORE_GLOBAL")


def _compiled(function: types.FunctionType) -> _Compiled | None:
    """`None` for one that frit cannot run, which stays Python's."""
    if "__frit_compiled__" not in vars(function):
        try:
            is_users = not function.__code__.co_filename.startswith(_INSTALLED)
            vars(function)["__frit_compiled__"] = function.__code__, _Compiled(function) if is_users else None
        except (OSError, SyntaxError, TypeError):
            vars(function)["__frit_compiled__"] = function.__code__, None
    code, compiled = vars(function)["__frit_compiled__"]
    if code is not function.__code__:
        # A decorator has copied the note from the function that it wraps.
        del vars(function)["__frit_compiled__"]
        return _compiled(function)
    return compiled  # type: ignore[no-any-return]


@functools.cache
def _builtin(path: str) -> Any:
    return _native.builtin(path.removeprefix("frit."), None, True)


def _in_frit(value: Any, scopes: dict[int, Any]) -> Any:
    """What a name's value is to a jitted function: frit's own version of a module or a function, if it has one."""
    if isinstance(value, Jitted):
        return value.compiled().gather(scopes)
    if isinstance(value, types.ModuleType):
        is_replaced = value.__name__.removeprefix("frit.").partition(".")[0] in _REPLACED
        return is_replaced and _builtin(value.__name__) or value
    if callable(value) and not isinstance(value, _native.Object):
        module, name = str(getattr(value, "__module__", "")), getattr(value, "__name__", "")
        if module.partition(".")[0] in _REPLACED and getattr(sys.modules.get(module), name, None) is value:
            return _builtin(f"{module}.{name}") or value
        if isinstance(value, types.FunctionType) and (compiled := _compiled(value)):
            return compiled.gather(scopes)
    return value


def _converter(values: list[Any]) -> Callable[[Any], Any] | bool | None:
    """The results' arrays are of the library of the first argument that is not NumPy's."""
    for value in values:
        if isinstance(value, _native.Array):
            return True
        if hasattr(type(value), "__dlpack_device__") and (library := _tensors.library_of(type(value))):
            is_on_host = value.__dlpack_device__()[0] == _tensors.HOST
            convert = _tensors.converter_to(library)
            return (lambda array: convert(array.to_device("cpu"))) if is_on_host else convert
    return None


class Jitted(Generic[Parameters, Result]):
    def __init__(self, function: types.FunctionType) -> None:
        self.py_func = function
        self._compiled: _Compiled | None = None
        functools.update_wrapper(self, function)

    def compiled(self) -> _Compiled:
        self._compiled = self._compiled or _Compiled(self.py_func)
        return self._compiled

    def __call__(self, *args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        scopes: dict[int, Any] = {}
        function = self.compiled().gather(scopes)
        convert = _converter([*args, *keywords.values()])
        return _native.call_jitted(function, list(scopes.values()), convert, args, keywords)  # type: ignore[no-any-return]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__


def jit(function: Callable[Parameters, Result], /) -> Callable[Parameters, Result]:
    """Runs the function in frit. It reads and writes NumPy's, CuPy's and PyTorch's arrays as it would in Python."""
    if isinstance(function, _native.Callable | Jitted):
        return function
    if not isinstance(function, types.FunctionType):
        raise TypeError(f"frit.jit takes a function, not {type(function).__name__}")
    return Jitted[Parameters, Result](function)
