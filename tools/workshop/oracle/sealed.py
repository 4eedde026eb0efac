"""Keeps an engine's code from reaching the network or reporting on its use.

Call `seal` before the engine, PyTorch or transformers is imported.
"""

import os
import socket
import sys
from typing import Any

SWITCHES = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
    # Without this, vLLM asks a server whether it has kernels to download.
    "VLLM_HAS_FLASHINFER_CUBIN": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOGGING_LEVEL": "ERROR",
    "VLLM_PLUGINS": "",
    # Each case runs in a fork, which threads would not survive.
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


def refuse_sockets(event: str, arguments: tuple[Any, ...]) -> None:
    uses = event in ("socket.bind", "socket.connect", "socket.sendto")
    if uses and arguments[0].family != socket.AF_UNIX:
        raise OSError(f"{event} is not allowed in the oracle")
    looks_up = event.startswith(("socket.getaddrinfo", "socket.gethostby"))
    if looks_up and arguments[0] not in (None, "localhost", "127.0.0.1"):
        raise OSError("the oracle looks up no names")


def seal() -> None:
    os.environ.update(SWITCHES)
    sys.addaudithook(refuse_sockets)
