"""How kernels are compiled, and the structs that they share with Python.

numba unboxes every array argument on every call, which would cost more than learning a record
does. Its own StructRef needs a compiled accessor for each field and counts references in hot
loops. So state lives in a `Struct`: one pointer to a kernel, plain attributes to Python.
"""

import ctypes
import functools
import inspect
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, cast, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, event, imputils
from numba.core.typing import templates
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

Bytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 1, "C", readonly=True)]
Mask = NDArray[np.bool_]
Ints = Annotated[NDArray[np.int64], types.int64[::1]]
Floats = Annotated[NDArray[np.float64], types.float64[::1]]
IntTable = Annotated[NDArray[np.int64], types.int64[:, ::1]]
FloatTable = Annotated[NDArray[np.float64], types.float64[:, ::1]]
StridedTable = Annotated[NDArray[np.float64], types.float64[:, :]]

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they need no reference counts; a division by zero gives NaN.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

log = logging.getLogger(__name__)


word = cast(Callable[[int], int], np.int64)
"""Wraps a constant argument, for each value of which numba would compile the callee again."""


def inner(function: Function, **options: Any) -> Function:
    """Mark a function that only kernels call."""
    jit = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS, **options)
    return cast(Function, jit(function))


def in_any_order(function: Function) -> Function:
    """`inner`, for sums whose last bits may vary with the order that the compiler chooses."""
    return inner(function, fastmath={"reassoc", "contract"})


@functools.cache
def _compile(function: Callable[..., Any], nogil: bool = False) -> Callable[..., Any]:
    hints = get_type_hints(function, include_extras=True)
    arguments = tuple(_numba_type(hints[name]) for name in inspect.signature(function).parameters)
    try:
        dispatcher = numba.njit(cache=True, nogil=nogil, **_OPTIONS)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    with event.install_listener("numba:compile", _CompileNotice()):
        entry_point = dispatcher.compile(arguments)
    dispatcher.disable_compile()
    # The entry point skips numba's type dispatch, which only arrays need.
    checked = any(isinstance(argument, types.Array) for argument in arguments)
    return cast(Callable[..., Any], dispatcher if checked else entry_point)


def compiled(function: Function, *, nogil: bool = False) -> Function:
    """The machine code for a kernel, typed by its annotations and cached on disk."""
    return cast(Function, _compile(function, nogil))


class Kernel(Generic[Function]):
    """`compiled(function)` as a class attribute: compiled on first use, then a plain lookup."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Function:
        if instance is None:  # looked at, as by `abc` or `doctest`, but not used
            return self._function
        setattr(owner, self._name, staticmethod(compiled(self._function)))
        return compiled(self._function)


def grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """A copy with rows of zeros added, for kernels to fill."""
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class _CompileNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, _: object) -> None:
        if not _CompileNotice.given:
            _CompileNotice.given = True
            log.info("Compiling for this machine: a few seconds, on the first run only.")

    def on_end(self, _: object) -> None:
        pass


class _ArraySlot(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.c_int64 * 2),
        ("strides", ctypes.c_int64 * 2),
    )


class _ArrayField:
    """Keeps an array alive for Python, and its address where kernels look for it."""

    def __init__(self, name: str, kind: Any) -> None:
        self.name, self.ndim, self.dtype = name, kind.ndim, np.dtype(kind.dtype.name)
        self.contiguous = kind.layout == "C"

    def __set__(self, struct: "Struct", array: NDArray[Any]) -> None:
        array = np.asarray(array, self.dtype, order="C" if self.contiguous else None)
        if array.ndim != self.ndim:
            raise TypeError(f"{self.name} needs {self.ndim} dimensions")
        struct.__dict__[self.name] = array  # with no __get__, reading is a plain lookup
        slot = getattr(struct, f"_{self.name}")
        slot.data = array.ctypes.data
        slot.shape[: self.ndim], slot.strides[: self.ndim] = array.shape, array.strides


class Struct(ctypes.Structure):
    """Annotated fields, of `int`, `float` and the array types above, that kernels can use.

    Fields start as zero or empty. Kernels may set numbers and array items; only Python may
    replace an array. Kernels check no bounds.
    """

    kinds: ClassVar[dict[str, Any]]

    def __init__(self, **fields: Any) -> None:
        for name, kind in self.kinds.items():
            if name in fields:
                setattr(self, name, fields[name])
            elif isinstance(kind, types.Array):
                setattr(self, name, np.zeros((0,) * kind.ndim))

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.kinds}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.fields(),)

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> Self:
        """A struct with its own copy of these fields."""
        return cls(**{k: v.copy() if isinstance(v, np.ndarray) else v for k, v in fields.items()})


StructClass = TypeVar("StructClass", bound=type[Struct])


def struct(cls: StructClass) -> StructClass:
    """Lay out a `Struct` subclass from its annotations."""
    cls.kinds = {name: _numba_type(hint) for name, hint in inspect.get_annotations(cls).items()}
    scalars: dict[Any, Any] = {types.int64: ctypes.c_int64, types.float64: ctypes.c_double}
    cls._fields_ = [
        (name, scalars[kind]) if kind in scalars else (f"_{name}", _ArraySlot)
        for name, kind in cls.kinds.items()
    ]
    for name, kind in cls.kinds.items():
        if kind not in scalars:
            setattr(cls, name, _ArrayField(name, kind))
    return cls


def _numba_type(hint: Any) -> Any:
    if isinstance(hint, type) and issubclass(hint, Struct):
        return _StructType(hint)
    return _SCALARS.get(hint) or hint.__metadata__[0]


@functools.cache
def _kernels_digest() -> int:
    sources = [Path(__file__), *sorted(Path(__file__).parent.glob("**/*kernel.py"))]
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))


class _StructType(types.Type):  # type: ignore[misc]
    def __init__(self, cls: type[Struct]) -> None:
        self.kinds = cls.kinds
        names = [field[0] for field in cls._fields_]
        self.offsets = {k: getattr(cls, n).offset for k, n in zip(cls.kinds, names, strict=True)}
        # numba's cache watches only a kernel's own file; the digest covers those that it calls.
        super().__init__(f"{cls.__name__}_{_kernels_digest():x}")

    def address(self, builder: Any, base: Any, name: str, kind: Any, skip: int = 0) -> Any:
        return cgutils.pointer_add(builder, base, self.offsets[name] + skip, kind.as_pointer())


class _StructAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = _StructType

    def generic_resolve(self, struct_type: _StructType, name: str) -> Any:
        return struct_type.kinds.get(name)


def _unbox(_: _StructType, value: Any, c: Any) -> Any:
    buffer = c.pyapi.alloca_buffer()
    failed = cgutils.is_not_null(c.builder, c.pyapi.get_buffer(value, buffer))
    address = c.builder.load(c.builder.bitcast(buffer, cgutils.voidptr_t.as_pointer()))
    c.pyapi.release_buffer(buffer)
    return extending.NativeValue(address, is_error=failed)


def _get_field(context: Any, builder: Any, struct_type: _StructType, base: Any, name: str) -> Any:
    def load(llvm_type: Any, skip: int = 0) -> Any:
        return builder.load(struct_type.address(builder, base, name, llvm_type, skip))

    kind = struct_type.kinds[name]
    if not isinstance(kind, types.Array):
        return load(context.get_value_type(kind))
    array, int64 = context.make_array(kind)(context, builder), ir.IntType(64)
    populate_array(
        array,
        data=load(array.data.type),
        shape=[load(int64, _ArraySlot.shape.offset + 8 * axis) for axis in range(kind.ndim)],
        strides=[load(int64, _ArraySlot.strides.offset + 8 * axis) for axis in range(kind.ndim)],
        itemsize=int64(kind.dtype.bitwidth // 8),
        meminfo=None,
    )
    return array._getvalue()


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (struct_type, given), (base, value) = signature.args, arguments
    value = context.cast(builder, value, given, struct_type.kinds[name])
    builder.store(value, struct_type.address(builder, base, name, value.type))


extending.register_model(_StructType)(extending.models.OpaqueModel)
extending.unbox(_StructType)(_unbox)
templates.infer_getattr(_StructAttributes)
imputils.lower_getattr_generic(_StructType)(_get_field)
imputils.lower_setattr_generic(_StructType)(_set_field)
