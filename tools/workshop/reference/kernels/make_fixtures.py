"""Writes the fixtures of tests/quant/{tensor,wire} with bitsandbytes, PyTorch and hivemind.

usage: python tools/workshop/reference/kernels/make_fixtures.py
"""

import base64
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import bitsandbytes.functional as bnb
import hivemind.compression
import torch
from hivemind.proto.runtime_pb2 import CompressionType
from hivemind.utils.streaming import split_for_streaming

TESTS = Path(__file__).parents[4] / "tests/quant"
Case = dict[str, Any]

# hivemind 1.1.12 calls int() on one-element arrays, which NumPy 2.5 refuses.
hivemind.compression.quantization.int = lambda array: array.item()


def text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def encode(tensor: torch.Tensor) -> Case:
    return {
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "shape": list(tensor.shape),
        "bytes": text(tensor.detach().reshape(-1).view(torch.uint8).numpy().tobytes()),
    }


def bitsandbytes_case(dtype: torch.dtype) -> Case:
    weight = (torch.randn(6, 128) * 0.02).to(dtype)
    codes, state = bnb.quantize_4bit(weight, quant_type="nf4", compress_statistics=True)
    int8, absmax, _ = bnb.int8_vectorwise_quant(weight.half())
    return {
        "weight": encode(weight),
        "nf4": {
            "codes": encode(codes),
            "absmax": encode(state.absmax),
            "nested_absmax": encode(state.state2.absmax),
            "offset": state.offset.item(),
            "decoded": encode(bnb.dequantize_4bit(codes, state)),
        },
        "int8": {
            "codes": encode(int8),
            "absmax": encode(absmax),
            "decoded": encode(bnb.int8_vectorwise_dequant(int8, absmax).to(dtype)),
        },
    }


def float8_case(dtype: torch.dtype) -> Case:
    """Each number of the format, each tie between two, and the floats on either side of a tie."""
    numbers = torch.arange(128, dtype=torch.uint8).view(dtype).float()
    numbers = numbers[numbers.isfinite()]
    ties = (numbers[1:] + numbers[:-1]) / 2
    values = torch.cat([numbers, -ties, ties.nextafter(ties * 2), ties.nextafter(ties / 2)])
    codes = values.to(dtype)
    return {"values": encode(values), "codes": encode(codes), "decoded": encode(codes.bfloat16())}


def hivemind_case(tensor: torch.Tensor, compression: str, legacy: bool = False) -> Case:
    hivemind.compression.base.USE_LEGACY_BFLOAT16 = legacy
    message = hivemind.compression.serialize_torch_tensor(
        tensor, CompressionType.Value(compression)
    )
    case = {
        "compression": compression,
        "legacy_bfloat16": legacy,
        "requires_grad": tensor.requires_grad,
        "tensor": encode(tensor),
        "message": text(message.SerializeToString()),
        "decoded": encode(hivemind.compression.deserialize_torch_tensor(message)),
    }
    if compression == "NONE":
        case["chunks_of_100"] = [
            text(part.SerializeToString()) for part in split_for_streaming(message, 100)
        ]
    return case


def hivemind_cases() -> list[Case]:
    values = torch.randn(3, 37) * 2 + 0.5
    return [
        *(hivemind_case(values.clone().requires_grad_(), name) for name in CompressionType.keys()),  # noqa: SIM118
        hivemind_case(values.bfloat16(), "NONE"),
        hivemind_case(values.bfloat16(), "NONE", legacy=True),
        hivemind_case(values.bfloat16().requires_grad_(), "BLOCKWISE_8BIT"),
        hivemind_case(values.half(), "MEANSTD_16BIT"),
        hivemind_case(values.double(), "MEANSTD_16BIT"),
        hivemind_case(torch.tensor([1e6, -torch.inf, 1e-9]), "FLOAT16"),
        hivemind_case(torch.tensor([[7, -(2**40)]]), "NONE"),
        hivemind_case(torch.tensor([100, -50, 7]), "BLOCKWISE_8BIT"),
        hivemind_case(torch.tensor([True, False]), "NONE"),
        hivemind_case(torch.tensor(2.5), "NONE"),
        hivemind_case(torch.empty(0, 4), "NONE"),
    ]


def write(path: str, library: str, cases: list[Case]) -> None:
    lines = ",\n".join(json.dumps(case) for case in cases)
    head = f'{{"written_by": "{library} {version(library)}", "cases": [\n'
    (TESTS / path).write_text(f"{head}{lines}\n]}}\n")


def main() -> None:
    torch.manual_seed(0)
    dtypes = [torch.bfloat16, torch.float16, torch.float32]
    write("tensor/bitsandbytes.json", "bitsandbytes", list(map(bitsandbytes_case, dtypes)))
    formats = [torch.float8_e4m3fn, torch.float8_e5m2]
    write("tensor/float8.json", "torch", list(map(float8_case, formats)))
    write("wire/hivemind.json", "hivemind", hivemind_cases())


if __name__ == "__main__":
    main()
