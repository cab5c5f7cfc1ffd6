"""Kafka: the client seam, and topics as sources and sinks."""
