"""Reads ordinary JSON objects in two steps: to tokens, and from those to cells.

Each key, or place in a list, under its parent is a node of a tree that grows as records come.
Between the steps, Python says what the new nodes are for. A record is read whole or declined.
"""

import math

import numpy as np

from streamlearn.formats.machine import peek
from streamlearn.formats.parsing.number_kernel import MINUS, ZERO, read_number
from streamlearn.formats.row_kernel import Writable
from streamlearn.jit import Bytes, Floats, FloatTable, Ints, IntTable, Struct, inner, struct, word

PARENT, KEY, SIZE, NEXT, CHILD, LINK = range(6)
"""Of a node: its parent, where its key is spelled, the key's size with its closing quote (or -1
less its place in a list), the sibling and the child that came last time, and the next node in its
bucket. Node 0 is the root, and stands for none."""

NAME, ROLE, FIELD = range(3)
"""Of a node's use: a number for its dotted name, its role, and its field or reserved slot."""
FEATURE, WORDS, RESERVED, SKIPPED, REFUSED = range(5)

NODE, SORT, START, STOP = range(4)
NUMBER, BOOLEAN, NULL, NAN, TEXT, TAG, NEST, INVALID = range(8)
ESCAPED = 8
"""Added to the sort of a text that has a backslash."""

CATEGORY_KIND, TAG_KIND, PROSE_KIND = range(3)
QUOTE, BACKSLASH, COLON, COMMA, SPACE, OPEN, CLOSE, OPEN_LIST, CLOSE_LIST = b'"\\:, {}[]'
MOST_DEPTH = 16
_BLANKS = sum(1 << byte for byte in b" \t\r\n")
_LITERALS = np.frombuffer(b"true\0false\0null\0NaN\0", np.uint8)
_TRUE, _FALSE, _NULL, _NAN = 0, 5, 11, 16
_LITERAL_AT = np.full(256, -1)
_LITERAL_AT[list(b"tfnN")] = _TRUE, _FALSE, _NULL, _NAN


@struct
class Scan(Struct):
    text: Bytes
    """The messages, each followed by a zero byte, at which every loop stops."""
    ends: Ints
    nodes: IntTable
    node_count: int
    buckets: Ints
    keys: Writable
    key_bytes: int
    tokens: IntTable
    values: Floats
    token_stops: Ints
    """By record. One with no tokens is declined."""
    numbers_by_node: Ints
    escapes: int


@inner
def _skip_blanks(text: Bytes, at: int) -> int:
    while peek(text, at) <= SPACE and _BLANKS >> peek(text, at) & 1:
        at += 1
    return at


@inner
def _string_end(text: Bytes, at: int) -> tuple[int, int]:
    """Where the closing quote stands if there is one, and `ESCAPED` or 0."""
    escaped = 0
    while (peek(text, at) != QUOTE) & (peek(text, at) >= SPACE):
        if peek(text, at) == BACKSLASH:
            escaped = ESCAPED
            at += peek(text, at + 1) >= SPACE
        at += 1
    return at, escaped


@inner
def _has_key(scan: Scan, node: int, at: int) -> bool:
    """Stops within the text, since no key holds a zero byte."""
    key, size, same = scan.nodes[node, KEY], scan.nodes[node, SIZE], 0
    while same < size and peek(scan.text, at + same) == peek(scan.keys, key + same):
        same += 1
    return bool(same >= size)


@inner
def _find_node(scan: Scan, parent: int, at: int, size: int) -> int:
    """The parent's child with this key, added if it is new; 0 if there is no room."""
    nodes, bucket = scan.nodes, parent * 1_000_003 + size
    for byte in range(at, at + size):
        bucket = bucket * 131 + peek(scan.text, byte)
    bucket = (bucket * 0x2545F4914F6CDD1D >> 40) & (len(scan.buckets) - 1)
    node = scan.buckets[bucket]
    while node:
        if (nodes[node, PARENT] == parent) & (nodes[node, SIZE] == size) and _has_key(
            scan, node, at
        ):
            return int(node)
        node = nodes[node, LINK]
    node = scan.node_count
    if (node == len(nodes)) | (scan.key_bytes + size > len(scan.keys)):
        return 0
    nodes[node, PARENT], nodes[node, KEY], nodes[node, SIZE] = parent, scan.key_bytes, size
    nodes[node, LINK], scan.buckets[bucket] = scan.buckets[bucket], node
    scan.node_count += 1
    for byte in range(at, at + size):
        scan.keys[scan.key_bytes] = peek(scan.text, byte)
        scan.key_bytes += 1
    return int(node)


@inner
def _scan_record(scan: Scan, at: int, end: int, count: int) -> int:
    """Add a record's tokens after that many. Returns their new count, or 0 to decline."""
    text, nodes, tokens = scan.text, scan.nodes, scan.tokens
    at = _skip_blanks(text, at)
    if peek(text, at) != OPEN:
        return 0
    parent = node = depth = word(0)
    closer, in_tags = CLOSE, False
    while True:  # `at` is on an opening bracket, with `node` 0, or on the comma after `node`
        at = _skip_blanks(text, at + 1)
        if node or peek(text, at) != closer:
            if in_tags:
                node = parent
            else:
                link = NEXT if node else CHILD
                before = node or parent
                guess = nodes[before, link]
                if closer == CLOSE:
                    if peek(text, at) != QUOTE:
                        return 0
                    at += 1
                    size = nodes[guess, SIZE]
                    if size <= 0 or not _has_key(scan, guess, at):
                        size, guess = _string_end(text, at)[0] + 1 - at, word(0)
                        if peek(text, at + size - 1) != QUOTE:
                            return 0
                else:
                    size = nodes[node, SIZE] - 1 if node else word(-1)
                    guess *= nodes[guess, SIZE] == size
                node = guess or _find_node(scan, parent, at, size)
                nodes[before, link] = node
                if closer == CLOSE:
                    at = _skip_blanks(text, at + size)
                    if peek(text, at) != COLON:
                        return 0
                    at = _skip_blanks(text, at + 1)
            if (node == 0) | (count == len(tokens)):
                return 0
            start, byte, sort = at, peek(text, at), NUMBER
            if (closer == CLOSE_LIST) & ((byte == QUOTE) != in_tags):
                return 0
            if (byte == MINUS) | ((byte >= ZERO) & (byte <= ZERO + 9)):
                value, at = read_number(text, at)
                lead = start + (byte == MINUS)
                if value != value:
                    return 0
                if peek(text, lead) == ZERO:
                    if ZERO <= peek(text, lead + 1) <= ZERO + 9:
                        return 0
                    if at == lead + 1:  # a whole -0 has no sign
                        value = 0.0
                scan.values[count], stop = value, at
                scan.numbers_by_node[node] += 1
            elif byte == QUOTE:
                start += 1
                stop, escaped = _string_end(text, start)
                if peek(text, stop) != QUOTE:
                    return 0
                at, sort = stop + 1, (TAG if in_tags else TEXT) + escaped
                scan.escapes += escaped
            elif (byte == OPEN) | (byte == OPEN_LIST):
                sort, stop = NEST, at
            else:
                literal = spelled = _LITERAL_AT[byte]
                if (literal < 0) | ((literal == _NAN) & (closer == CLOSE_LIST)):
                    return 0
                while _LITERALS[spelled]:
                    if peek(text, at) != _LITERALS[spelled]:
                        return 0
                    at, spelled = at + 1, spelled + 1
                sort, stop = NULL if literal == _NULL else NAN if literal == _NAN else BOOLEAN, at
                scan.values[count] = literal == _TRUE
                scan.numbers_by_node[node] += sort == BOOLEAN
            tokens[count, NODE], tokens[count, SORT] = node, sort
            tokens[count, START], tokens[count, STOP] = start, stop
            count += 1
            if sort == NEST:
                parent, node, depth = node, word(0), depth + 1
                closer = CLOSE if byte == OPEN else CLOSE_LIST
                in_tags = (byte == OPEN_LIST) & (peek(text, _skip_blanks(text, at + 1)) == QUOTE)
                if depth == MOST_DEPTH:
                    return 0
                continue
        while True:
            at = _skip_blanks(text, at)
            if peek(text, at) != closer:
                break
            at += 1
            if not depth:
                return count * (_skip_blanks(text, at) == end)
            node, parent, depth, in_tags = parent, nodes[parent, PARENT], depth - 1, False
            closer = CLOSE if nodes[node, SIZE] > 0 else CLOSE_LIST
        if peek(text, at) != COMMA:
            return 0


def scan_records(scan: Scan) -> int:
    """Returns the number of tokens."""
    count = start = word(0)
    for row in range(len(scan.ends)):
        count = max(count, _scan_record(scan, start, scan.ends[row], count))
        scan.token_stops[row], start = count, scan.ends[row] + 1
    return count


@struct
class Placing(Struct):
    uses: IntTable
    """By node."""
    places: Ints
    """By field: its column, or -1."""
    last_rows: Ints
    """By name: the last row that had it, from 1."""
    columns: FloatTable
    entries: IntTable
    """The rows and fields of the numbers that have no column."""
    entry_values: Floats
    entry_count: int
    texts: IntTable
    text_count: int
    reserved: IntTable
    """By slot and row: the token, or -1."""
    declined: Ints


def place_tokens(scan: Scan, placing: Placing) -> int:
    """Returns the number of rows declined, whose columns and reserved tokens are then void."""
    tokens, values, uses, texts = scan.tokens, scan.values, placing.uses, placing.texts
    columns, last_rows, places = placing.columns, placing.last_rows, placing.places
    first = declined = 0
    for row in range(len(columns)):
        entry, text, stop = placing.entry_count, placing.text_count, scan.token_stops[row]
        good = first < stop
        for place in range(columns.shape[1]):
            columns[row, place] = math.nan
        for token in range(first, stop):
            node, sort = tokens[token, NODE], tokens[token, SORT]
            name, role, field = uses[node, NAME], uses[node, ROLE], uses[node, FIELD]
            good &= (last_rows[name] != row + 1) | (sort == TAG)
            last_rows[name] = row + 1
            if (role == FEATURE) & (sort <= BOOLEAN):
                if places[field] >= 0:
                    columns[row, places[field]] = values[token]
                else:
                    placing.entries[0, entry], placing.entries[1, entry] = row, field
                    placing.entry_values[entry] = values[token]
                    entry += 1
            elif (role <= WORDS) & ((sort == TEXT) | (sort == TAG)):
                texts[0, text], texts[1, text] = row, field
                texts[2, text] = PROSE_KIND if role == WORDS else TAG_KIND * (sort == TAG)
                texts[3, text], texts[4, text] = tokens[token, START], tokens[token, STOP]
                text += 1
            elif (role == RESERVED) & (sort <= TEXT):
                placing.reserved[field, row] = token
            else:
                unread = (role == FEATURE) | (role == SKIPPED) | ((role == WORDS) & (sort == NULL))
                good &= unread & (sort != INVALID)
        if good:
            placing.entry_count, placing.text_count = entry, text
        else:
            placing.declined[declined] = row
            declined += 1
        first = stop
    return declined
