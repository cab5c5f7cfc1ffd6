from tests.formats.conftest import file

__all__ = ["file"]
