"""How kernels are compiled, and the structs that they share with Python.

numba unboxes every array argument on every call, and counts references to it in every callee,
which would cost more than learning a record does. So arrays travel together in a `Struct`: a
kernel gets their addresses in one array, and views them with `numba.carray`. Under
`NUMBA_DISABLE_JIT=1` the same kernels run as plain Python, on the structs themselves.
"""

import collections
import ctypes
import dataclasses
import functools
import hashlib
import inspect
import itertools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, cast, dataclass_transform, get_args

import numba
import numpy as np
from numba import extending, types
from numpy.typing import NDArray

Bytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 1, "C", readonly=True)]
WritableBytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
Mask = NDArray[np.bool_]
Ints = Annotated[NDArray[np.int64], types.int64[::1]]
Floats = Annotated[NDArray[np.float64], types.float64[::1]]
IntTable = Annotated[NDArray[np.int64], types.int64[:, ::1]]
ShortTable = Annotated[NDArray[np.int16], types.int16[:, ::1]]
FloatTable = Annotated[NDArray[np.float64], types.float64[:, ::1]]
FloatCube = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
StridedTable = Annotated[NDArray[np.float64], types.float64[:, :]]

Function = TypeVar("Function", bound=Callable[..., Any])
AnyStruct = TypeVar("AnyStruct", bound="Struct")
Class = TypeVar("Class", bound=type)

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# A division by zero gives NaN, and so needs no check. Wrappers take long to compile.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
_KEPT = "Each part is compiled when it is first needed, and kept for later runs."
_NOT_KEPT = "To keep the result for later runs, set NUMBA_CACHE_DIR to a folder you can write."

log = logging.getLogger(__name__)
_compilations = itertools.count()


def inner(function: Function) -> Function:
    """Mark a function that only kernels call."""
    return cast(Function, numba.njit(**_INNER)(function))


def compiled(function: Function, *, nogil: bool = False) -> Function:
    """The machine code for a kernel, typed by its annotations and cached on disk."""
    return cast(Function, _compile(function, nogil))


@functools.cache
def _compile(function: Callable[..., Any], nogil: bool) -> Callable[..., Any]:
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)
    hints = [hint for name, hint in _hints(function).items() if name != "return"]
    signature = tuple(_SCALARS.get(hint) or get_args(hint)[1] for hint in hints)
    # numba's cache watches only a kernel's own file, and names its entries after the function.
    contents = repr([*_contents(function), signature, nogil, numba.config.BOUNDSCHECK])
    digest = hashlib.sha256(contents.encode() + Path(__file__).read_bytes()).hexdigest()[:16]
    function.__qualname__ = f"{function.__name__}_{digest}"
    try:
        dispatcher = numba.njit(cache=True, nogil=nogil, **_OPTIONS)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    folder = dispatcher.stats.cache_path
    if not (folder and any(Path(folder).glob(f"*{digest}*"))) and not next(_compilations):
        later = _KEPT if folder else _NOT_KEPT
        log.info("Compiling for this machine: about 15 seconds or less. %s", later)
    try:
        dispatcher.compile(signature)
    except Exception:  # a damaged cache, which this empties; any other fault comes again
        dispatcher.recompile()
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return cast(Callable[..., Any], dispatcher)


def _contents(function: Callable[..., Any]) -> Iterator[object]:
    """The code and the constants that a kernel is compiled from, with those of its callees."""
    code = function.__code__
    yield code.co_code, code.co_consts, code.co_names
    for value in map(function.__globals__.get, code.co_names):
        if extending.is_jitted(value):
            yield from _contents(cast(Any, value).py_func)
        elif isinstance(value, int | float | tuple | np.dtype):
            yield value
        yield getattr(value, "_fields", None)  # a named tuple's


def grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """A copy with rows of zeros added, for kernels to fill."""
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class State(ctypes.Structure):
    """Annotated `int` and `float` fields that both kernels and Python may set. They start at 0."""

    def fields(self) -> dict[str, Any]:
        return {field[0]: getattr(self, field[0]) for field in self._fields_}

    def but(self, **changes: Any) -> Self:
        """A copy with these changes."""
        return type(self)(**self.fields() | changes)


def state(cls: Class) -> Class:
    """Lay out a `State` subclass from its annotations."""
    kinds = {int: ctypes.c_int64, float: ctypes.c_double}
    fields = [(name, kinds[hint]) for name, hint in inspect.get_annotations(cls).items()]
    cast(Any, cls)._fields_ = fields
    return cls


class Struct:
    """Contiguous arrays, other structs, and a `State` named `state`, as one kernel argument.

    Kernels and Python may change what the fields hold, but never replace a field: to grow an
    array, make a new struct with `dataclasses.replace`. Kernels check no bounds.
    """

    @functools.cached_property
    def addresses(self) -> Ints:
        """What a kernel is called with. It is valid only while this struct is alive."""
        if numba.config.DISABLE_JIT:
            return cast(Ints, self)
        parts: list[Any] = []
        layouts = _layouts(cast(Any, type(self)))
        for name, hint in _hints(type(self)).items():
            value = getattr(self, name)
            if isinstance(value, Struct):
                parts += value.addresses.tolist()
            elif isinstance(value, State):
                parts += ctypes.addressof(value), 1
            elif _fits(value, *layouts[name]):
                parts += value.ctypes.data, *value.shape
            else:
                raise TypeError(f"{name} must be {get_args(hint)[1]}, not {numba.typeof(value)}")
        return np.array(parts, np.int64)


@functools.cache
def _layouts(cls: Any) -> dict[str, tuple[np.dtype[Any], int]]:
    """The item type and the dimensions of each of a struct's arrays."""
    arrays = {name: get_args(hint)[1] for name, hint in _hints(cls).items() if get_args(hint)}
    return {name: (np.dtype(kind.dtype.name), kind.ndim) for name, kind in arrays.items()}


def _fits(array: NDArray[Any], dtype: np.dtype[Any], dimensions: int) -> bool:
    """`numba.typeof` would tell the same, at a cost that a batch of one record cannot bear."""
    return array.dtype == dtype and array.ndim == dimensions and array.flags.c_contiguous


@dataclass_transform(frozen_default=True)
def struct(cls: Class) -> Class:
    """Make a `Struct` subclass a frozen dataclass, and give it a named tuple for kernels."""
    name = f"{cls.__name__}Views"
    fields = ["states" if field == "state" else field for field in _hints(cls)]
    globals()[name] = collections.namedtuple(name, fields)  # where pickle looks for it
    return cast(Class, dataclasses.dataclass(frozen=True, eq=False)(cls))


def opener(cls: type[AnyStruct]) -> Callable[[Ints], AnyStruct]:
    """A function with which a kernel turns a struct's `addresses` into views of its fields."""
    if numba.config.DISABLE_JIT:
        return lambda struct: cast(AnyStruct, struct)
    scope, places = dict(globals()), itertools.count()

    def source(hint: Any) -> str:
        if isinstance(hint, type) and issubclass(hint, Struct):
            return f"{hint.__name__}Views({', '.join(map(source, _hints(hint).values()))})"
        is_state = isinstance(hint, type)
        at, *shape = itertools.islice(places, 2 if is_state else 1 + get_args(hint)[1].ndim)
        scope[f"type_{at}"] = np.dtype(hint if is_state else get_args(hint)[1].dtype.name)
        lengths = "".join(f"parts[{place}], " for place in shape)
        return f"numba.carray(_pointer(parts[{at}]), ({lengths}), type_{at})"

    return cast(Callable[[Ints], AnyStruct], inner(eval(f"lambda parts: {source(cls)}", scope)))


@numba.njit(locals={"pointer": types.voidptr}, **_INNER)  # type: ignore[untyped-decorator]
def _pointer(address: int) -> Any:
    pointer = np.uintp(address)
    return pointer


@extending.overload_attribute(  # type: ignore[untyped-decorator]
    types.NamedTuple, "state", strict=False, jit_options=_INNER
)
def _state(views: Any) -> Any:
    """A state travels as an array of one record, since a tuple cannot hold the record itself."""
    return (lambda views: views.states[0]) if "states" in views.fields else None


_hints: Callable[[Any], dict[str, Any]] = functools.cache(inspect.get_annotations)
