"""Reads a dict of plain numbers in compiled code, through CPython's stable C interface.

Taking a dict apart in Python costs several times more than learning from it. Objects are given
by address, while the caller holds both them and the interpreter's lock.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import types

from streamlearn.jit import Ints, Struct, inner, struct
from streamlearn.records.hash_kernel import numbered_field_key, text_field_key
from streamlearn.records.rows_kernel import Rows


def _c(name: str, result: Any, arguments: int) -> Callable[..., Any]:
    signature = result(*[types.intp] * arguments)
    return cast(Callable[..., Any], types.ExternalFunction(name, signature))


_size = _c("PyDict_Size", types.intp, 1)
_next_item = _c("PyDict_Next", types.intc, 4)
_type_of = _c("PyObject_Type", types.intp, 1)
_release = _c("Py_DecRef", types.void, 1)
_as_float = _c("PyFloat_AsDouble", types.float64, 1)
_as_int = _c("PyLong_AsLongLong", types.int64, 1)
_as_utf8 = _c("PyUnicode_AsUTF8AndSize", types.CPointer(types.uint8), 2)
_error = _c("PyErr_Occurred", types.intp, 0)
_clear_error = _c("PyErr_Clear", types.void, 0)

POSITION, FIELD, VALUE, LENGTH = range(4)


@struct
class Reader(Struct):
    found: Ints
    """Where the C functions leave what they find."""
    str_type: int
    int_type: int
    number_types: Ints
    """Other types are left to Python, though many would turn into a float if asked."""
    plain: int
    """Whether the latest record was read here, so that its features are its fields, in order."""


@inner
def _exact_type(address: int) -> int:
    kind: int = _type_of(address)
    _release(kind)
    return kind


@inner
def _is_number(reader: Reader, address: int) -> bool:
    kind = _exact_type(address)
    for number_type in range(len(reader.number_types)):
        if kind == reader.number_types[number_type]:
            return True
    return False


@inner
def read_dict(reader: Reader, rows: Rows, address: int) -> bool:
    """Make the dict the first row. False if Python must: for text, gaps, nesting, or more room."""
    found, keys, values = reader.found, rows.column_keys, rows.columns
    at = found.ctypes.data
    found[POSITION] = width = 0
    plain = 0 <= _size(address) <= len(keys)
    while plain and _next_item(address, at + 8 * POSITION, at + 8 * FIELD, at + 8 * VALUE):
        field, value = found[FIELD], found[VALUE]
        field_type = _exact_type(field)
        if field_type == reader.str_type:
            found[LENGTH] = -1
            text = _as_utf8(field, at + 8 * LENGTH)
            key = text_field_key(text, found[LENGTH])
            plain = found[LENGTH] >= 0
        else:
            number = _as_int(field) if field_type == reader.int_type else -1
            key = numbered_field_key(number)
            plain = number >= 0
        plain &= _is_number(reader, value)
        if plain and width < len(keys):
            keys[width], values[0, width] = key, _as_float(value)
            plain = values[0, width] != -1 or not _error()
            width += 1
    if not plain:
        _clear_error()
    rows.width, reader.plain = width, plain
    return bool(plain)
