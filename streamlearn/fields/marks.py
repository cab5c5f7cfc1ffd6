"""Numbers in JSON strings, such as "1,5", as the delimited file that trained a model read them."""

from collections.abc import Mapping

import numpy as np

from streamlearn.fields.roles import Role, Roles
from streamlearn.formats.cells import Cells
from streamlearn.formats.numerals import doubt, needs_mark, respelled


def read_marked(cells: Cells, marks: Mapping[str, str], roles: Roles) -> None:
    """Replace such strings by their numbers. One that reads in two ways is added to the faults."""
    by_mark: dict[str, list[int]] = {}
    for term, (name, raw) in enumerate(cells.terms):
        mark = marks.get(name) if type(raw) is str else None
        if mark is not None and needs_mark(raw, mark) and roles.of(name) is Role.VALUES:
            by_mark.setdefault(mark, []).append(term)
    for mark, terms in by_mark.items():
        found = respelled([cells.terms.raws[term] for term in terms], mark)
        for term, number, doubtful in zip(terms, found["number"], found["doubtful"], strict=True):
            name, raw = cells.terms.name(term), cells.terms.raws[term]
            if number is not None:
                cells.terms.raws[term] = number
            for row in np.asarray(cells.rows[cells.codes == term]).tolist() if doubtful else ():
                cells.faults.setdefault(row, doubt(name, raw))
