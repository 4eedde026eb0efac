"""The Python tensor API against bitsandbytes, PyTorch's float8 and accelerate."""

import gc
import json
import subprocess
import sys
import tracemalloc

import bitsandbytes.functional as bnb
import blockfit
import numpy as np
import pytest
import torch
from accelerate.utils import OffloadedWeightsLoader, offload_state_dict

DTYPES = [torch.bfloat16, torch.float16, torch.float32]
FP8 = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}


def weights(dtype, shape=(130, 512)):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 0.02).to(dtype)


def bits(tensor):
    return tensor.contiguous().view(torch.uint8)


@pytest.mark.parametrize("dtype", DTYPES)
def test_nf4_is_what_bitsandbytes_writes_and_reads(dtype):
    weight = weights(dtype)
    ours = blockfit.quantize(weight, "nf4", threads=2)
    codes, state = bnb.quantize_4bit(weight, quant_type="nf4", compress_statistics=True)
    assert torch.equal(ours.codes.to_torch(), codes)
    assert ours.offset == pytest.approx(state.offset.item(), rel=1e-6)
    nested = state.state2
    parts = [codes, state.absmax, state.code, state.offset, nested.absmax, nested.code]
    assert ours.nbytes == sum(part.nbytes for part in parts)

    their_error = (bnb.dequantize_4bit(codes, state) - weight).float().norm()
    state.absmax, nested.absmax = ours.absmax.to_torch(), ours.nested_absmax.to_torch()
    state.offset = torch.tensor(ours.offset)
    restored = blockfit.dequantize(ours).to_torch()
    assert restored.dtype == dtype
    assert torch.equal(restored, bnb.dequantize_4bit(codes, state))
    assert (restored - weight).float().norm() <= their_error * 1.001


@pytest.mark.parametrize("dtype", DTYPES)
def test_int8_is_what_bitsandbytes_writes_and_reads(dtype):
    weight = weights(dtype, (131, 517))
    ours = blockfit.quantize(weight, "int8")
    codes, absmax, _ = bnb.int8_vectorwise_quant(weight.half())
    assert torch.equal(ours.codes.to_torch(), codes)
    assert torch.equal(ours.absmax.to_torch(), absmax)
    restored = blockfit.dequantize(ours, torch.float32).to_torch()
    assert torch.equal(restored, bnb.int8_vectorwise_dequant(codes, absmax))


def test_blockwise_picks_the_nearest_entry_of_the_bitsandbytes_map():
    weight = weights(torch.float32, (3, 4096))
    ours = blockfit.quantize(weight, "blockwise-8bit")
    _, state = bnb.quantize_blockwise(weight)
    assert torch.equal(ours.absmax.to_torch(), state.absmax)
    codes = ours.codes.to_torch()
    assert torch.equal(ours.to_torch(), bnb.dequantize_blockwise(codes, state))
    distances = ((weight / state.absmax[:, None])[..., None] - state.code).abs()
    chosen = distances.gather(-1, codes.long()[..., None])[..., 0]
    assert (chosen <= distances.amin(-1) + 1e-7).all()


@pytest.mark.parametrize("format", FP8)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_fp8_agrees_with_pytorch_on_every_sixteen_bit_number(format, dtype):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    values = values[~values.isnan()]
    limit = torch.finfo(FP8[format]).max
    theirs = values.float().clamp(-limit, limit).to(FP8[format])
    # A new delayed scaling has a scale of 1.
    ours = blockfit.Fp8Tensor.quantize(values, scaling=blockfit.DelayedScaling(format))
    assert ours.codes.to_torch().dtype == FP8[format]
    assert torch.equal(bits(ours.codes.to_torch()), bits(theirs))
    assert torch.equal(bits(ours.to_torch()), bits(theirs.to(dtype)))


@pytest.mark.parametrize("format", FP8)
def test_fp8_current_scaling(format):
    weight = weights(torch.bfloat16)
    scale = torch.tensor(torch.finfo(FP8[format]).max) / weight.float().abs().max()
    theirs = (weight.float() * scale).to(FP8[format])
    ours = blockfit.quantize(weight, f"FP8_{format}")
    assert ours.scale_inv == (1 / scale).item()
    assert np.array_equal(ours.codes.to_numpy(), theirs.float().numpy())
    assert torch.equal(ours.to_torch(), (theirs.float() * (1 / scale)).bfloat16())


def test_fp8_delayed_scaling_and_transpose_cache():
    scaling = blockfit.DelayedScaling(history_length=3)
    matrix = np.full((2, 3), 7, np.float32)
    tensor = blockfit.Fp8Tensor.quantize(matrix, scaling=scaling, cache_transpose=True)
    scaling.end_step()
    assert (scaling.scale, scaling.history, tensor.nbytes) == (64, [0, 0, 7], 16)

    before = tensor.transposed()
    tensor.write(matrix / 2, scaling=scaling)
    assert (tensor.has_cached_transpose, tensor.nbytes) == (False, 10)
    tensor.write_rows(1, matrix[:1] * -2)
    assert tensor.to_numpy().tolist() == [[3.5] * 3, [-7] * 3]
    assert tensor.transposed().to_numpy().tolist() == [[224, -448]] * 3
    assert before.to_numpy().tolist() == [[7, 7]] * 3

    # No write can bypass the cache.
    bits(tensor.codes.to_torch()).zero_()
    assert tensor.codes.to_numpy().all()


def test_any_array_gives_the_answer_of_its_plain_copy():
    weight = weights(torch.float32)
    expected = blockfit.quantize(weight).codes.data
    frozen = weight.numpy().copy()
    frozen.flags.writeable = False
    for variant in [
        frozen,
        np.asfortranarray(frozen),
        frozen.astype(">f4"),
        weight.t().contiguous().t(),
        torch.nn.Parameter(weight),
        torch.cat([weight, weight])[130:],
    ]:
        assert blockfit.quantize(variant).codes.data == expected
    for shape in [(), (0,), (3, 0)]:
        for empty in [torch.ones(shape), np.ones(shape, np.float16)]:
            for format in ["nf4", "int8", "blockwise-8bit", "fp8"]:
                assert blockfit.quantize(empty, format).to_torch().shape == shape


def test_memory_is_shared_and_outlives_its_owner():
    array = np.ones(1 << 22, np.float32)
    tracemalloc.start()  # NumPy reports its allocations to it.
    quantized = blockfit.quantize(array, "int8")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 10

    restored = blockfit.dequantize(quantized)
    as_torch, as_numpy, codes = restored.to_torch(), restored.to_numpy(), quantized.codes.to_numpy()
    assert np.shares_memory(np.asarray(restored), as_numpy)
    assert not np.shares_memory(np.array(restored), as_numpy)
    del restored, quantized
    gc.collect()
    as_torch[0] = 5
    assert (as_numpy[0], as_numpy[-1], codes[-1]) == (5, 1, 127)


def test_pytorch_is_optional():
    script = (
        "import sys, blockfit, numpy as np; "
        "blockfit.quantize(np.ones(3, np.float32)).to_numpy(); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("tensor", "format", "message"),
    [
        (torch.tensor([1, torch.nan]), "nf4", "NaN or infinite"),
        (np.ones(2), "nf4", "not float64"),
        (np.array(["a"]), "nf4", "no dtype"),
        (torch.ones(2, device="meta"), "nf4", "on the CPU"),
        (torch.ones(2), "nf5", "use nf4"),
    ],
)
def test_bad_input_is_named(tensor, format, message):
    with pytest.raises(blockfit.InputError, match=message):
        blockfit.quantize(tensor, format)


def test_offload_folders_go_both_ways(tmp_path):
    tensors = {
        "layer.weight": weights(torch.bfloat16, (3, 5)).t(),
        "scalar": torch.tensor(1.5),
        "mask": torch.tensor([True, False]),
    }
    ours = tmp_path / "décharge one"
    blockfit.offload.save(ours, tensors)
    offload_state_dict(tmp_path / "theirs", tensors)
    index = json.loads((ours / "index.json").read_text())
    read_by_them = OffloadedWeightsLoader(save_folder=ours, index=index)
    read_by_us = blockfit.offload.load(tmp_path / "theirs")
    for name, tensor in tensors.items():
        torch.testing.assert_close(read_by_them[name], tensor, rtol=0, atol=0)
        torch.testing.assert_close(read_by_us[name].to_torch(), tensor, rtol=0, atol=0)

    with pytest.raises(blockfit.InputError, match="force"):
        blockfit.offload.save(ours, tensors)
    blockfit.offload.save(ours, {**read_by_us, "empty": np.ones((0, 2))}, force=True)
    assert blockfit.offload.load(ours, ["empty"])["empty"].to_numpy().shape == (0, 2)
    with pytest.raises(blockfit.InputError, match="no tensor named 'other'"):
        blockfit.offload.load(ours, ["other"])
