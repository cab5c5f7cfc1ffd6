"""Kafka: the two client libraries behind one interface, and topics as sources and sinks."""
