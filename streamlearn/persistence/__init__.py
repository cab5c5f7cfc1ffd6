"""Checkpoints from Python: `model.save(path)` and `streamlearn.load(path)`."""
