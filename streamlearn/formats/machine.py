"""Processor instructions that the reading kernels need and numba does not offer."""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types

from streamlearn.jit import Bytes

BLOCK = 64
WORD_BYTES = 8
_WORD, _DOUBLE_WORD = ir.IntType(64), ir.IntType(128)


def _matches(_: Any, text: Any, at: Any, byte: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = ir.VectorType(ir.IntType(8), BLOCK)
        data = context.make_array(text)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), block.as_pointer())
        first = builder.insert_element(block(None), arguments[2], _WORD(0))
        wanted = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), BLOCK)(None))
        equal = builder.icmp_unsigned("==", builder.load(address, align=1), wanted)
        return builder.bitcast(equal, _WORD)

    return types.int64(text, types.int64, types.uint8), emit


def _peek_word(_: Any, text: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(text)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), _WORD.as_pointer())
        return builder.load(address, align=1)

    return types.int64(text, types.int64), emit


def _unary(emit: Callable[[Any, Any], Any]) -> Callable[[int], int]:
    def typed(_: Any, value: Any) -> Any:
        return types.int64(types.int64), lambda _, builder, __, values: emit(builder, *values)

    return cast(Callable[[int], int], extending.intrinsic(typed))


def _high_product(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.mul(*(builder.zext(value, _DOUBLE_WORD) for value in arguments))
        return builder.trunc(builder.lshr(product, _DOUBLE_WORD(64)), _WORD)

    return types.int64(types.int64, types.int64), emit


def _peek(_: Any, text: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if context.enable_boundscheck:
            item = context.get_function(operator.getitem, types.uint8(text, types.int64))
            return builder.zext(item(builder, arguments), _WORD)
        data = context.make_array(text)(context, builder, arguments[0]).data
        return builder.zext(builder.load(builder.gep(data, [arguments[1]])), _WORD)

    return types.int64(text, types.int64), emit


peek = cast(Callable[[Bytes, int], int], extending.intrinsic(_peek))
"""`text[at]` as a signed number, without the test for a negative index."""

peek_word = cast(Callable[[Bytes, int], int], extending.intrinsic(_peek_word))
"""`text[at : at + WORD_BYTES]` as one number, with the first byte lowest."""

matches = cast(Callable[[Bytes, int, int], int], extending.intrinsic(_matches))
"""A bit for each byte of `text[at : at + BLOCK]`, set where it is this one."""

high_product = cast(Callable[[int, int], int], extending.intrinsic(_high_product))
"""The upper half of the product of two unsigned words."""

trailing_zeros = _unary(lambda builder, value: builder.cttz(value, ir.IntType(1)(0)))
leading_zeros = _unary(lambda builder, value: builder.ctlz(value, ir.IntType(1)(0)))
