"""Tensors as hivemind's protobuf messages, whole or in chunks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from blockfit._dense import Tensor, as_input
from blockfit._native import _tensors

__all__ = ["deserialize", "deserialize_stream", "serialize", "serialize_stream"]

Message = bytes | bytearray | memoryview


def serialize(
    tensor: Any,
    compression: str = "NONE",
    *,
    requires_grad: bool | None = None,
    legacy_bfloat16: bool = False,
    threads: int = 1,
) -> bytes:
    """One message of at most 2 GiB.

    `compression` is NONE, FLOAT16, MEANSTD_16BIT, QUANTILE_8BIT, UNIFORM_8BIT or BLOCKWISE_8BIT.
    `requires_grad` defaults to the tensor's own. Under NONE, `legacy_bfloat16` widens bfloat16 to
    float32, as hivemind does by default.
    """
    options = _options(tensor, compression, requires_grad, legacy_bfloat16, threads)
    return _tensors.serialize(as_input(tensor), options)


def serialize_stream(
    tensor: Any,
    compression: str = "NONE",
    *,
    chunk_bytes: int = 65_536,
    requires_grad: bool | None = None,
    legacy_bfloat16: bool = False,
    threads: int = 1,
) -> list[bytes]:
    """As `serialize`, in messages that each carry at most `chunk_bytes` of the buffer."""
    options = _options(tensor, compression, requires_grad, legacy_bfloat16, threads)
    return _tensors.serialize_stream(as_input(tensor), options, chunk_bytes)


def deserialize(data: Message, *, threads: int = 1) -> Tensor:
    """The tensor in one message, with its dtype and `requires_grad`."""
    return _tensor(_tensors.deserialize(_bytes(data), threads))


def deserialize_stream(messages: Iterable[Message], *, threads: int = 1) -> list[Tensor]:
    """The tensors whose chunks follow each other in `messages`."""
    return list(map(_tensor, _tensors.deserialize_stream(list(map(_bytes, messages)), threads)))


def _options(
    tensor: Any, compression: str, requires_grad: bool | None, legacy_bfloat16: bool, threads: int
) -> _tensors.WireOptions:
    if not isinstance(compression, str):
        raise TypeError(f"compression must be a name such as 'FLOAT16', not {compression!r}")
    if requires_grad is None:
        requires_grad = getattr(tensor, "requires_grad", False)
    return _tensors.WireOptions.create(compression, bool(requires_grad), legacy_bfloat16, threads)


def _bytes(message: Message) -> memoryview:
    return memoryview(message).cast("B")


def _tensor(received: _tensors.WireTensor) -> Tensor:
    return Tensor(received.tensor, requires_grad=received.requires_grad)
