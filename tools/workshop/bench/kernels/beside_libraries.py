"""Times the Python API beside bitsandbytes, PyTorch and hivemind, all on one thread.

usage: python tools/workshop/bench/kernels/beside_libraries.py [ROWS]

The tensor is ROWS x 14336 in bfloat16, 4096 rows by default. Every call allocates its result, the
libraries' as well as blockfit's; the memcpy that they are compared with does not.
"""

import os
import sys
import timeit
from collections.abc import Callable

import bitsandbytes.functional as bnb
import torch
from blockfit import wire
from blockfit.tensors import DelayedScaling, Fp8Tensor, dequantize, quantize
from hivemind.compression import serialize_torch_tensor
from hivemind.proto.runtime_pb2 import BLOCKWISE_8BIT

Work = Callable[[], object]


def seconds(work: Work) -> float:
    """The best of five runs, or one run if that takes long."""
    first = timeit.timeit(work, number=1)
    return first if first > 1 else min(first, *timeit.repeat(work, number=1, repeat=4))


def comparisons(weight: torch.Tensor) -> list[tuple[str, Work, str, Work]]:
    def their_nf4() -> tuple[torch.Tensor, object]:
        return bnb.quantize_4bit(weight, quant_type="nf4", compress_statistics=True)

    ours, theirs = quantize(weight, "nf4"), their_nf4()
    half = weight.half()
    unit_scale = DelayedScaling()
    return [
        ("NF4", lambda: quantize(weight, "nf4"), "bitsandbytes", their_nf4),
        (
            "NF4 back",
            lambda: dequantize(ours),
            "bitsandbytes",
            lambda: bnb.dequantize_4bit(*theirs),
        ),
        (
            "INT8",
            lambda: quantize(half, "int8"),
            "bitsandbytes",
            lambda: bnb.int8_vectorwise_quant(half),
        ),
        (
            "Blockwise 8-bit",
            lambda: quantize(weight, "blockwise-8bit"),
            "bitsandbytes",
            lambda: bnb.quantize_blockwise(weight),
        ),
        (
            "FP8 cast",
            lambda: Fp8Tensor.quantize(weight, scaling=unit_scale),
            "PyTorch",
            lambda: weight.to(torch.float8_e4m3fn),
        ),
        (
            "BLOCKWISE_8BIT message",
            lambda: wire.serialize(weight, "BLOCKWISE_8BIT"),
            "hivemind",
            lambda: serialize_torch_tensor(weight, BLOCKWISE_8BIT).SerializeToString(),
        ),
    ]


def main() -> None:
    # bitsandbytes' own loops do not all follow PyTorch's setting, but they cannot leave one core.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 4096
    weight = (torch.randn(rows, 14336) * 0.02).bfloat16()

    source = memoryview(weight.view(torch.uint8).numpy()).cast("B")
    target = memoryview(bytearray(source))
    copy = seconds(lambda: target.__setitem__(slice(None), source))
    print(f"memcpy: {1000 * copy:.1f} ms\n")
    print(
        f"{'':24}{'blockfit':>11}{'x memcpy':>10}  {'library':14}{'its time':>11}{'speed-up':>10}"
    )
    for name, our_work, library, their_work in comparisons(weight):
        ours, theirs = seconds(our_work), seconds(their_work)
        print(
            f"{name:24}{1000 * ours:8.1f} ms{ours / copy:10.2f}  "
            f"{library:14}{1000 * theirs:8.1f} ms{theirs / ours:10.1f}"
        )


if __name__ == "__main__":
    main()
