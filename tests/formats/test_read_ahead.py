"""Reading ahead in a thread changes no result, and leaves nothing running."""

import os
import threading
import time

from streamlearn.formats.files import FileSource
from streamlearn.formats.text_files import TextFile
from tests.formats.support import decode, drain, messages


def test_closing_a_busy_pipe_waits_for_the_thread_that_parses(tmp_path, monkeypatch):
    """The interpreter can abort if it ends while a thread is inside polars."""
    chunks, parsing = TextFile.chunks, []

    def endless(text):
        parsing.append(threading.current_thread())
        step = next(chunks(text))
        while True:
            yield step
            time.sleep(0.02)

    monkeypatch.setattr(TextFile, "chunks", endless)
    monkeypatch.setattr("streamlearn.formats.files.QUIET_SECONDS", 30)
    os.mkfifo(path := tmp_path / "pipe")
    source = FileSource(str(path))
    path.write_text('{"a":1,"label":1}\n')
    assert source.read()
    source.close()
    assert not parsing[0].is_alive()


def test_messages_after_a_table_take_its_decimal_mark_with_or_without_a_resume(file):
    table = file("a;label\n" + "".join(f"{row},25;1\n" for row in range(20)))
    later = [{"a": "1,5", "label": 1}]
    state = decode(drain(FileSource(str(table)))).decoder.state()
    together = decode([*drain(FileSource(str(table))), *messages(later)])
    assert together.features[-1:] == decode(messages(later), state).features == [{"a": 1.5}]
