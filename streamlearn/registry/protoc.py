"""A registry's Protobuf schema as a descriptor, by way of the real compiler."""

import base64
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc_tools
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.message import DecodeError
from google.type import date_pb2

from streamlearn.errors import StreamlearnError, quoted
from streamlearn.registry.api import BadSchema, Schema

_MAIN = "streamlearn-message.proto"
_FILE_NAME = re.compile(r"[\w./ -]{1,500}")
_BUILT_IN = {
    "confluent": Path(__file__).parent / "protos" / "confluent",
    "google/type": Path(date_pb2.__file__).parent,
}
"""A registry lets schemas import these without a reference, as it does the compiler's own."""


def compiled(schema: Schema) -> FileDescriptor:
    """Raises `BadSchema`. Each file comes as it was registered: as text, or a base64 descriptor."""
    try:
        with TemporaryDirectory(prefix="streamlearn-") as folder:
            files = _compile(schema.references | {_MAIN: schema.text}, Path(folder))
    except OSError as error:
        raise StreamlearnError(
            f"Cannot compile a Protobuf schema ({error}). Set TMPDIR to a folder with room."
        ) from None
    pool = descriptor_pool.DescriptorPool()
    try:
        for file in files.file:
            pool.Add(file)
    except TypeError as error:
        raise BadSchema(f"it is not valid Protobuf ({quoted(str(error), 200)})") from None
    return pool.FindFileByName(_MAIN)


def _compile(texts: dict[str, str], folder: Path) -> descriptor_pb2.FileDescriptorSet:
    given = descriptor_pb2.FileDescriptorSet()
    sources = [f"-I{name}={path}" for name, path in _BUILT_IN.items()]
    for number, (name, text) in enumerate(texts.items()):
        try:
            file = descriptor_pb2.FileDescriptorProto.FromString(
                base64.b64decode(text, validate=True)
            )
        except (ValueError, DecodeError):
            # The name is the registry's, so it is mapped to a file of ours and never made a path.
            if not _FILE_NAME.fullmatch(name):
                raise BadSchema(f"it imports a file named {quoted(name)}") from None
            (folder / str(number)).write_text(text, encoding="utf-8")
            sources.insert(0, f"-I{name}={number}")
        else:
            file.name = name
            given.file.append(file)
    (folder / "given").write_bytes(given.SerializeToString())
    options = ["--descriptor_set_in=given", "--descriptor_set_out=all", "--include_imports"]
    done = subprocess.run(
        [sys.executable, "-m", f"{grpc_tools.__name__}.protoc", *sources, *options, _MAIN],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # Ctrl-C must not pass for a fault in the schema
    )
    if done.returncode < 0 or "Traceback" in done.stderr:
        raise StreamlearnError(
            f"The Protobuf compiler ended with status {done.returncode}. "
            "Check that `python -m grpc_tools.protoc --version` works."
        )
    if done.returncode:
        faults = (line for line in done.stderr.splitlines() if "warning:" not in line)
        raise BadSchema(f"it is not valid Protobuf ({quoted(next(faults, ''), 200)})")
    return descriptor_pb2.FileDescriptorSet.FromString((folder / "all").read_bytes())
