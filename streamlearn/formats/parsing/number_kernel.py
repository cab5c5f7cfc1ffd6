"""Plain decimals as correctly rounded floats, by the method of Eisel and Lemire."""

import math

import numpy as np

from streamlearn.formats.machine import (
    WORD_BYTES,
    high_product,
    leading_zeros,
    peek,
    peek_word,
    trailing_zeros,
)
from streamlearn.jit import Bytes, inner, word

PLUS, MINUS, POINT, ZERO, LOWER_E = b"+-.0e"
LOWER_CASE = 32
_SIGN = -(1 << 63)
_MOST_DIGITS = 18  # what 60 bits hold
_MOST_EXPONENT = 80  # so no number read here is past the limit on magnitude
_EACH = 0x0101010101010101
_SHIFTS = 10 ** np.arange(WORD_BYTES + 1)
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])


def _power(exponent: int) -> tuple[int, int, float]:
    """A power of ten as its leading 128 bits, in two words, and the worth of the bit above."""
    scaled = (10 ** max(exponent, 0) << 512) // 10 ** max(-exponent, 0)
    high, low = divmod(scaled >> (scaled.bit_length() - 128), 1 << 64)
    return high, low, 2.0 ** (scaled.bit_length() - 512)


_high, _low, _scale = zip(*map(_power, range(-_MOST_EXPONENT, _MOST_EXPONENT + 1)), strict=True)
_HIGH, _LOW = np.array([_high, _low], np.uint64).view(np.int64)
_SCALE = np.array(_scale)


@inner
def _join(eight: int) -> int:
    """Eight digits, one a byte with the first lowest, as a number."""
    eight = (eight * 10 + (eight >> 8)) & 0x00FF00FF00FF00FF
    eight = (eight * 100 + (eight >> 16)) & 0x0000FFFF0000FFFF
    return (eight * 10000 + (eight >> 32)) & 0xFFFFFFFF


@inner
def _others(eight: int) -> int:
    """Some upper bits of each byte that is not from 0 to 9."""
    return (eight | (eight & 15 * _EACH) + 6 * _EACH) & ~(15 * _EACH)


@inner
def _read_digits(text: Bytes, at: int, number: int) -> tuple[int, int]:
    """The number with these digits appended, and where they end.

    Eight at a time, since the processor cannot foresee where a loop over single digits ends.
    """
    count = WORD_BYTES
    while count == WORD_BYTES:
        base = min(at, len(text) - WORD_BYTES)
        eight = (peek_word(text, base) >> 8 * (at - base)) ^ ZERO * _EACH
        count = trailing_zeros(_others(eight)) >> 3
        number = number * _SHIFTS[count] + _join(eight << 32 - 4 * count << 32 - 4 * count)
        at += count
    return number, at


@inner
def read_number(text: Bytes, at: int) -> tuple[float, int]:
    """The number at this place and where it ends, or NaN to decline.

    It has JSON's form, leading zeros aside. Some byte that is no part of a number must follow,
    and the text must be a word long at least.
    """
    negative = peek(text, at) == MINUS
    at += negative
    first, exponent = at, 0
    digits, at = _read_digits(text, at, word(0))
    length = at - first
    valid = length > 0
    if peek(text, at) == POINT:
        at += 1
        point = at
        digits, at = _read_digits(text, at, digits)
        exponent = point - at
        length -= exponent
        valid &= exponent < 0
    if length > _MOST_DIGITS:
        while (peek(text, first) == ZERO) | (peek(text, first) == POINT):
            length -= peek(text, first) == ZERO
            first += 1
        valid &= length <= _MOST_DIGITS
    if peek(text, at) | LOWER_CASE == LOWER_E:
        sign = peek(text, at + 1)
        at += 1 + ((sign == MINUS) | (sign == PLUS))
        first = at
        power, at = _read_digits(text, at, word(0))
        valid &= (at > first) & (at < first + 4)
        exponent += -power if sign == MINUS else power
    if (not valid) | (abs(exponent) > _MOST_EXPONENT):
        return math.nan, at
    if (digits < 1 << 53) & (exponent <= 0) & (exponent >= -22):
        value = digits / _EXACT_POWERS[-exponent]
    else:
        zeros = leading_zeros(digits | 1) - 2
        digits <<= zeros
        exponent += _MOST_EXPONENT
        # The product's leading 126 bits, in words of 62 and 64 that fall short by a few units.
        top, rest = high_product(digits, _HIGH[exponent]), digits * _HIGH[exponent]
        carried = rest + high_product(digits, _LOW[exponent])
        top += (carried ^ _SIGN) < (rest ^ _SIGN)
        value = float(top | 1)  # the last bit stands for all below it
        if (abs(carried >> 2) <= 1) & (float(top - 1) != float(top + 1)):
            return math.nan, at  # too near the middle of two floats
        value *= _SCALE[exponent] / (1 << zeros)
    return -value if negative else value, at


@inner
def read_short_decimal(text: Bytes, start: int, stop: int) -> float:
    """A cell of up to 7 digits, and perhaps a point and up to 8 more; or NaN to decline.

    With both ends known, the two halves are read at once. A word must fit on either side.
    """
    negative = peek(text, start) == MINUS
    start += negative
    whole = peek_word(text, start) ^ ZERO * _EACH
    length = trailing_zeros(_others(whole)) >> 3
    rest = stop - start - length
    places = min(max(rest - 1, 0), WORD_BYTES)
    unused = 32 - 4 * places
    fraction = (peek_word(text, stop - WORD_BYTES) ^ ZERO * _EACH) & -1 << unused << unused
    pointed = (peek(text, start + length) == POINT) & (rest == places + 1) & (places > 0)
    if not ((length > 0) & (length < 8) & ((rest == 0) | pointed) & (_others(fraction) == 0)):
        return math.nan
    digits = _join(whole << 64 - 8 * length) * _SHIFTS[np.uint64(places)] + _join(fraction)
    return float(digits / _EXACT_POWERS[np.uint64(places)] * (1 - 2 * negative))
