"""How a Yielory process writes to its terminal or log file."""

import io
import logging
import os
import sys

from yielory.scripts.text import printable


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{record.levelname.capitalize()}: {printable(record.message)}"


def configure_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks "→" must not end a run
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("yielory")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(os.environ.get("YIELORY_LOG", "WARNING").upper())
