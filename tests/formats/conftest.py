from itertools import count

import pytest


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes to a new file whose name says nothing of its format."""
    numbers = count()

    def write(content):
        path = tmp_path / f"input{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
