"""The runner that joins a source, a model and sinks, and its checkpoint."""
