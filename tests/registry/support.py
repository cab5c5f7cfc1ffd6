"""Framed messages, and a registry whose answers a test can choose."""

import base64
import io
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from streamlearn.broker.client import Fetched
from streamlearn.registry.framing import WithRegistry
from streamlearn.registry.settings import Registry
from streamlearn.stream import Unreadable
from tests.kafka_support import wait_until


def record_schema(name="Row", **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": field, "type": kind} for field, kind in fields.items()],
    }


NOISY = record_schema(a="double", b="double", town="string", label="string")


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def avro(schema_id, schema, record):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, record)
    return framed(schema_id, body.getvalue())


def message_classes(text, **imported):
    """By full name, of a .proto text, as a producer would have generated them."""
    for name, source in (imported | {"main": text}).items():
        Path(f"{name}.proto").write_text(source)
    libraries = Path(descriptor_pb2.__file__).parents[2]
    options = ["-I.", f"-I{libraries}", "--include_imports", "--descriptor_set_out=descriptors"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, "main.proto"], check=True)
    files = descriptor_pb2.FileDescriptorSet.FromString(Path("descriptors").read_bytes()).file
    return message_factory.GetMessages(files, descriptor_pool.DescriptorPool())


def decoding(url, **settings):
    """A function from messages to their records, or to the cause of each reject."""
    as_json = WithRegistry(Registry.at(url, **settings))

    def decode(*values):
        (chunk,) = wait_until(lambda: as_json([Fetched(0, range(len(values)), values)], False), 0)
        assert chunk.originals == values
        return [v.cause if isinstance(v, Unreadable) else v and json.loads(v) for v in chunk.values]

    return decode


class FakeRegistry(ThreadingHTTPServer):
    """It notes each request's path in `asked`. `fault`, a status and a body, replaces answers."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.answers, self.asked = {}, []
        self.fault = self.login = self.location = None
        self.answering = threading.Event()
        self.answering.set()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *details):
        self.answering.set()
        self.shutdown()
        super().__exit__(*details)

    def add(self, where, schema, kind=None, references=()):
        """Under an id, or as the first version of a subject, by which name others refer to it."""
        path = f"/schemas/ids/{where}" if type(where) is int else f"/subjects/{where}/versions/1"
        self.answers[path] = {
            "schema": schema if isinstance(schema, str) else json.dumps(schema),
            "references": [{"name": name, "subject": name, "version": 1} for name in references],
        } | ({"schemaType": kind} if kind else {})

    def handle_error(self, *_):
        """A client may hang up."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, path = self.server, self.path.partition("?")[0]
        registry.asked.append(path)
        registry.answering.wait()
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        if registry.fault:
            status, body = registry.fault
        elif registry.login and login.decode() != registry.login:
            status, body = 401, {"error_code": 401, "message": f"{login} is wrong"}
        elif path in registry.answers:
            status, body = 200, registry.answers[path]
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("Location", registry.location)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
