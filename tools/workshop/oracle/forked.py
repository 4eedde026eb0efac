"""Runs each case in a fork: the engine is imported once, and no case sees another's state."""

import json
import os
import signal
import traceback
from collections.abc import Callable
from typing import Any

SECONDS = 300


def in_fork(work: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
    """What `work` puts in the dictionary that it is given, with an "error" if it fails."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        signal.alarm(SECONDS)
        os.dup2(2, 1)  # Engines log to standard output.
        found: dict[str, Any] = {}
        try:
            work(found)
        except BaseException as error:  # argparse exits.
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{place.filename.rpartition('site-packages/')[2]}:{place.lineno}"
            found["error"] = (
                f"{type(error).__name__} at {where}: {' '.join(str(error).split())[:300]}"
            )
        with os.fdopen(writing, "w") as pipe:
            json.dump(found, pipe)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return json.loads(text) if text else {"error": "it crashed or ran out of time"}
