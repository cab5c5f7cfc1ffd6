from tests.cli_support import own_folder, start

__all__ = ["own_folder", "start"]
