"""Avro, Protobuf and JSON Schema messages in Confluent's framing, turned into JSON."""
