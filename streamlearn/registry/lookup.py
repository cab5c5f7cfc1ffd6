"""The reader for each schema id, fetched in the background so that an outage blocks nothing."""

import importlib
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait

from streamlearn.errors import StreamlearnError, quoted
from streamlearn.registry.api import Api, BadSchema, NotFound, Refused, Schema, Unavailable
from streamlearn.registry.settings import Registry
from streamlearn.stream import Unreadable

log = logging.getLogger(__name__)

Reader = Callable[[bytes], bytes]
"""Turns what follows a message's schema id into JSON, or into an `Unreadable`."""

WAIT_SECONDS = 0.1
RETRY_SECONDS = 1.0
MAX_SCHEMAS = 1000
MAX_MISSES = 20
"""After so many unknown ids in one batch of messages, its other new ids are not asked for."""
MISSES_A_SECOND = 20
MISSES_AT_ONCE = 100
_EXTRAS = {"AVRO": "avro", "PROTOBUF": "protobuf"}


class Lookup:
    """For one thread. That an id is unknown is not remembered, since it may be given out next."""

    def __init__(self, registry: Registry) -> None:
        self._api, self._name = Api(registry), f"schema registry at {registry.url}"
        self._known: OrderedDict[int, Reader] = OrderedDict()
        self._round: Future[dict[int, Reader]] | None = None
        self._has_answered = self._is_down = False
        self._ask_at = self._misses_paid_at = 0.0

    def readers(self, ids: Mapping[int, int]) -> dict[int, Reader] | None:
        """A reader for each id of a batch, given how many messages have it.

        Gives None, within `WAIT_SECONDS`, if the caller must ask again. Raises if the registry has
        never answered, and the settings look wrong.
        """
        found = {}
        for schema_id in ids.keys() & self._known.keys():
            self._known.move_to_end(schema_id)
            found[schema_id] = self._known[schema_id]
        if not (new := ids.keys() - found.keys()):
            return found
        if self._round is None:
            # Registries count from a small number up, and damage gives scattered ids.
            self._start_round(sorted(new, key=lambda schema_id: (-ids[schema_id], schema_id)))
        answers = self._finish_round()
        if answers is None:
            return None
        found |= answers
        for schema_id, reader in answers.items():
            if not isinstance(reader, _Unknown):
                self._known[schema_id] = reader
        while len(self._known) > MAX_SCHEMAS:
            self._known.popitem(last=False)
        return found if new <= found.keys() else None  # the round was for an earlier batch

    def _start_round(self, ids: list[int]) -> None:
        outcome: Future[dict[int, Reader]] = Future()

        def run() -> None:
            try:
                outcome.set_result(self._ask(ids))
            except Exception as error:
                outcome.set_exception(error)

        self._round = outcome
        threading.Thread(target=run, name="streamlearn-registry", daemon=True).start()

    def _finish_round(self) -> dict[int, Reader] | None:
        assert self._round
        if not wait([self._round], WAIT_SECONDS).done:
            return None
        ended, self._round = self._round, None
        try:
            answers = ended.result()
        except Unavailable as error:
            if isinstance(error, Refused) and not self._has_answered:
                raise StreamlearnError(f"The {self._name} {error}.") from None
            if not self._is_down:
                log.warning("The %s %s. Waiting for it; no message is lost.", self._name, error)
            self._is_down, self._ask_at = True, time.monotonic() + RETRY_SECONDS
            return None
        if self._is_down:
            log.info("The %s answers now.", self._name)
        self._is_down = False
        return answers

    def _ask(self, ids: list[int]) -> dict[int, Reader]:
        """In the background, and never twice at once."""
        too_many = "it is one of too many messages with unknown schema ids; check their producer"
        answers: dict[int, Reader] = dict.fromkeys(ids, _Unknown(too_many))
        misses = 0
        for schema_id in ids:
            time.sleep(max(self._ask_at - time.monotonic(), 0))
            try:
                answers[schema_id] = _reader(self._api.schema(schema_id))
            except BadSchema as error:
                answers[schema_id] = _Rejecting(f"its schema {schema_id} cannot be used: {error}")
            except NotFound as error:
                answers[schema_id] = _Unknown(
                    f"its schema {schema_id} is not in the {self._name}{error}; "
                    "check that its producer uses this registry"
                )
                misses += 1
                self._slow_down()
            self._has_answered = True
            if misses == MAX_MISSES:
                break
        return answers

    def _slow_down(self) -> None:
        self._misses_paid_at = max(self._misses_paid_at, time.monotonic()) + 1 / MISSES_A_SECOND
        self._ask_at = self._misses_paid_at - MISSES_AT_ONCE / MISSES_A_SECOND


class _Rejecting:
    def __init__(self, cause: str) -> None:
        self._value = Unreadable.because(cause)

    def __call__(self, _: bytes) -> bytes:
        return self._value


class _Unknown(_Rejecting):
    """It holds for one batch only."""


def _reader(schema: Schema) -> Reader:
    if schema.kind == "JSON":
        return bytes
    if (extra := _EXTRAS.get(schema.kind)) is None:
        raise BadSchema(f"it is of the type {quoted(schema.kind)}, not Avro, Protobuf or JSON")
    try:
        module = importlib.import_module(f"streamlearn.registry.{extra}")
    except ModuleNotFoundError as error:
        raise StreamlearnError(
            f"The topic holds {extra.title()} messages, which need the module {error.name}. "
            f"Install streamlearn with its extra, streamlearn[{extra}]."
        ) from None
    reader: Reader = module.reader(schema)
    return reader
