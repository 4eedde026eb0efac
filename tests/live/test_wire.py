"""hivemind reads blockfit's messages, and blockfit reads its own."""

import blockfit
import pytest
import torch
from hivemind import compression
from hivemind.proto.runtime_pb2 import CompressionType
from hivemind.proto.runtime_pb2 import Tensor as Message
from hivemind.utils.streaming import combine_from_streaming, split_for_streaming

TYPES = CompressionType.keys()


@pytest.fixture(autouse=True)
def hivemind_as_petals_runs_it(monkeypatch):
    monkeypatch.setattr(compression.base, "USE_LEGACY_BFLOAT16", False)
    # hivemind 1.1.12 calls int() on one-element arrays, which NumPy 2.5 refuses.
    monkeypatch.setattr(compression.quantization, "int", lambda array: array.item(), raising=False)


def activations(dtype, shape=(2, 3, 1501)):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(0)) + 0.5).to(dtype)


def their_message(tensor, name):
    return compression.serialize_torch_tensor(tensor, CompressionType.Value(name))


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert actual.requires_grad == expected.requires_grad


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_both_decode_both_alike(name, dtype):
    tensor = activations(dtype).requires_grad_()
    if dtype == torch.bfloat16 and name in ("FLOAT16", "MEANSTD_16BIT"):
        with pytest.raises(ValueError, match="bfloat16"):
            their_message(tensor, name)
        with pytest.raises(blockfit.InputError, match=r"bfloat16.*NONE.*BLOCKWISE_8BIT"):
            blockfit.wire.serialize(tensor, name)
        return

    ours = blockfit.wire.serialize(tensor, name)
    theirs = their_message(tensor, name).SerializeToString()
    errors = []
    for message in (ours, theirs):
        decoded = blockfit.wire.deserialize(message).to_torch()
        assert_identical(decoded, compression.deserialize_torch_tensor(Message.FromString(message)))
        assert (decoded.dtype, decoded.requires_grad) == (dtype, True)
        errors.append((decoded.double() - tensor.double()).norm().item())
    assert errors[0] <= errors[1] * 1.02
    assert len(ours) == len(theirs)
    if name in ("NONE", "FLOAT16"):
        assert ours == theirs


@pytest.mark.parametrize("name", ["QUANTILE_8BIT", "UNIFORM_8BIT"])
def test_large_tensors_fall_into_the_same_buckets(name):
    tensor = activations(torch.float32, (350_001,))
    ours = Message.FromString(blockfit.wire.serialize(tensor, name, threads=2)).buffer
    theirs = their_message(tensor, name).buffer
    differing = sum(a != b for a, b in zip(ours[1032:], theirs[1032:], strict=True))
    assert differing < len(tensor) / 1000


def test_legacy_bfloat16(monkeypatch):
    monkeypatch.setattr(compression.base, "USE_LEGACY_BFLOAT16", True)
    tensor = activations(torch.bfloat16)
    theirs = their_message(tensor, "NONE").SerializeToString()
    assert blockfit.wire.serialize(tensor, legacy_bfloat16=True) == theirs
    assert_identical(blockfit.wire.deserialize(bytearray(theirs)).to_torch(), tensor)


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int16, torch.int64, torch.complex64]
)
@pytest.mark.parametrize("shape", [(), (0, 4), (5, 3)])
def test_other_dtypes_and_shapes(dtype, shape):
    tensor = activations(torch.float32, shape).mul(50).abs().to(dtype)
    theirs = their_message(tensor, "NONE").SerializeToString()
    assert blockfit.wire.serialize(tensor) == blockfit.wire.serialize(tensor.numpy()) == theirs
    assert_identical(blockfit.wire.deserialize(theirs).to_torch(), tensor)


@pytest.mark.parametrize("name", TYPES)
def test_streams(name):
    tensors = [activations(torch.float32), activations(torch.float16, (7,))]
    theirs = [their_message(tensor, name) for tensor in tensors]
    stream = (
        part.SerializeToString() for whole in theirs for part in split_for_streaming(whole, 999)
    )
    for received, whole in zip(blockfit.wire.deserialize_stream(stream), theirs, strict=True):
        assert_identical(received.to_torch(), compression.deserialize_torch_tensor(whole))

    ours = blockfit.wire.serialize_stream(tensors[0], name, chunk_bytes=999)
    whole = Message.FromString(blockfit.wire.serialize(tensors[0], name))
    assert ours == [part.SerializeToString() for part in split_for_streaming(whole, 999)]
    combined = combine_from_streaming(map(Message.FromString, ours))
    received = blockfit.wire.deserialize(combined.SerializeToString())
    assert_identical(received.to_torch(), compression.deserialize_torch_tensor(whole))


@pytest.mark.parametrize(
    "data", [b"", b"\xff" * 9, Message(size=[2**31], dtype="float32").SerializeToString()]
)
def test_bad_messages_are_refused(data):
    with pytest.raises(blockfit.InputError):
        blockfit.wire.deserialize(data)
