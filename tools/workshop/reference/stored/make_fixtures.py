#!/usr/bin/env python3
"""Quantizes tiny models with each scheme's own library, and records what the files hold.

usage: make_fixtures.py OUTPUT.json [CASE_PREFIX...]

Needs torch, transformers, accelerate, bitsandbytes, compressed-tensors, nvidia-modelopt, autoawq,
auto-gptq, auto-round, amd-quark, mlx-lm with mlx[cpu], and exllamav3. None needs a GPU. With
prefixes, only those cases of OUTPUT.json are rewritten, and only their libraries are needed.
"""

import copy
import importlib.metadata
import importlib.util
import json
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

Json = dict[str, Any]
Writer = Callable[[Path], None]

# 640 columns are five groups of 128, which the GEMV layouts must pad.
DIMENSIONS = {
    "hidden_size": 256,
    "intermediate_size": 640,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 384,
    "tie_word_embeddings": False,
}
DISTRIBUTIONS = {"awq": "autoawq", "auto_gptq": "auto-gptq"}
FAMILIES: dict[str, Json] = {
    "llama": {},
    "qwen2": {},
    "qwen3_moe": {
        "norm_topk_prob": True,
        "num_experts": 4,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 128,
    },
}


def tiny_model(family: str = "llama", dtype: torch.dtype = torch.bfloat16) -> Any:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **DIMENSIONS, **FAMILIES[family])
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    model.config.architectures = [type(model).__name__]
    return model


def load_source(package: str, path: str) -> ModuleType:
    """One file of a package whose top level no longer imports beside today's transformers."""
    sys.modules.setdefault(package, stand_in := ModuleType(package))
    stand_in.__path__ = [
        str(importlib.metadata.distribution(DISTRIBUTIONS[package]).locate_file(package))
    ]
    spec = importlib.util.spec_from_file_location(
        path, Path(sys.modules[package].__path__[0], path)
    )
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def save_with_linears(
    folder: Path, quantization: Json, make: Callable[[torch.nn.Linear], torch.nn.Module]
) -> None:
    """Saves a model whose blocks hold the library's own quantized layers."""
    model = tiny_model("qwen2", torch.float16)
    for name, module in list(model.model.layers.named_modules()):
        if isinstance(module, torch.nn.Linear):
            model.model.layers.set_submodule(name, make(module))
    model.config.quantization_config = quantization
    model.save_pretrained(folder)


def write_bitsandbytes(options: Json, folder: Path) -> None:
    tiny_model().save_pretrained(folder / "source")
    config = transformers.BitsAndBytesConfig(**options)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder / "source", quantization_config=config, device_map="cpu"
    )
    model.save_pretrained(folder)


def write_awq(version: str, group_size: int, folder: Path) -> None:
    name = {"gemm": "WQLinear_GEMM", "gemv": "WQLinear_GEMV", "gemv_fast": "WQLinear_GEMVFast"}[
        version
    ]
    layer = getattr(load_source("awq", f"modules/linear/{version}.py"), name)
    config = {
        "quant_method": "awq",
        "bits": 4,
        "group_size": group_size,
        "zero_point": True,
        "version": version,
    }
    save_with_linears(
        folder, config, lambda linear: layer.from_linear(linear, 4, group_size, init_only=True)
    )


def write_gptq(bits: int, group_size: int, folder: Path) -> None:
    layer = load_source("auto_gptq", "nn_modules/qlinear/qlinear_cuda_old.py").QuantLinear
    config = {
        "quant_method": "gptq",
        "bits": bits,
        "group_size": group_size,
        "sym": True,
        "desc_act": False,
    }
    save_with_linears(
        folder,
        config,
        lambda old: layer(
            bits, group_size, old.in_features, old.out_features, old.bias is not None
        ),
    )


def write_compressed_tensors(config: Json, folder: Path) -> None:
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config

    model = tiny_model()
    apply_quantization_config(
        model, QuantizationConfig.model_validate({"ignore": ["lm_head"], **config})
    )
    for name, parameter in model.named_parameters():  # In place of calibration.
        if name.endswith("_scale"):
            parameter.data.fill_(1)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(str(folder))


def write_modelopt(recipe: str, family: str, mixed: bool, folder: Path) -> None:
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint

    config = copy.deepcopy(getattr(mtq, recipe))
    if mixed:
        fp8 = {"num_bits": (4, 3), "axis": None}
        config["quant_cfg"] += [
            {"quantizer_name": f"*self_attn*{kind}_quantizer", "cfg": fp8}
            for kind in ("weight", "input")
        ]
        config["quant_cfg"] += [
            {"quantizer_name": "*layers.1.mlp*", "enable": False},
            *mtq.FP8_KV_CFG["quant_cfg"],
        ]
    model = mtq.quantize(tiny_model(family), config, lambda model: model(torch.arange(64)[None]))
    export_hf_checkpoint(model, export_dir=folder)


def write_fp8(options: Json, family: str, folder: Path) -> None:
    """transformers quantizes to FP8 only on a GPU, but builds and saves the layers anywhere."""
    from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

    model = tiny_model(family)
    if "scale_fmt" in options:
        model.config.expert_dtype = "fp4"
    config = transformers.FineGrainedFP8Config(**options)
    replace_with_fp8_linear(
        model, config.modules_to_not_convert or ["lm_head"], config, pre_quantized=True
    )
    model.config.quantization_config = config.to_dict()
    model.to_empty(device="cpu").save_pretrained(folder)


def write_fbgemm(folder: Path) -> None:
    from transformers.integrations.fbgemm_fp8 import FbgemmFp8Linear

    model = tiny_model()
    for name, module in list(model.named_modules()):
        if isinstance(module, torch.nn.Linear) and ".mlp." in name:
            model.set_submodule(
                name, FbgemmFp8Linear(module.in_features, module.out_features, bias=False)
            )
    skipped = [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]
    config = transformers.FbgemmFp8Config(modules_to_not_convert=skipped)
    model.config.quantization_config = config.to_dict()
    model.save_pretrained(folder)


def write_auto_round(packing: str, options: Json, family: str, folder: Path) -> None:
    """Without iterations, it rounds to the nearest and needs no data."""
    from auto_round import AutoRound
    from auto_round.context.model import get_ar_device

    # On a CPU without bfloat16 it would widen whatever it leaves unquantized.
    type(get_ar_device("cpu")).supports_bf16 = lambda _: True
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)
    tiny_model(family).save_pretrained(folder / "source")
    tokenizer.save_pretrained(folder / "source")
    quantizer = AutoRound(
        str(folder / "source"), iters=0, disable_opt_rtn=True, device_map="cpu", **options
    )
    quantizer.quantize_and_save(str(folder / "output"), format=packing)
    for file in next((folder / "output").rglob("config.json")).parent.iterdir():
        file.rename(folder / file.name)


def write_quark(scheme: str, options: Json, family: str, folder: Path) -> None:
    from quark.torch import LLMTemplate, ModelQuantizer, export_safetensors
    from quark.torch.utils.llm import preprocess_for_quantization

    quantizer = ModelQuantizer(LLMTemplate.get(family).get_config(scheme, **options))
    batches = torch.utils.data.DataLoader([torch.arange(64)])
    model = tiny_model(family)
    preprocess_for_quantization(model)  # Makes linear layers of the stacked experts.
    export_safetensors(quantizer.freeze(quantizer.quantize_model(model, batches)), folder)


def write_mlx(options: Json, family: str, folder: Path) -> None:
    from mlx_lm import utils

    tiny_model(family).save_pretrained(folder / "source")
    # mlx-lm reads some keys only under their older names.
    older = {"head_dim": 64, "rope_theta": 10000, **FAMILIES[family]}
    model, config = utils.load_model(folder / "source", model_config=older)
    model, config = utils.quantize_model(
        model, config, **{"group_size": None, "bits": None, **options}
    )
    utils.save_model(folder, model)
    utils.save_config(config, folder / "config.json")


def write_exl3(bits: int, head_bits: int, codebook: str, family: str, folder: Path) -> None:
    """Its encoder needs a GPU, but not its choice of layers and rates, nor its tensors' shapes."""
    source = tiny_model(family, torch.float16)
    source.save_pretrained(folder)
    # It reads the experts' number only under its older name.
    (folder / "config.json").write_text(json.dumps(source.config.to_dict() | FAMILIES[family]))
    for module in (
        "exllamav3.ext",
        "exllamav3.generator",
        "exllamav3.generator.sampler",
        "exllamav3.model.moe_cpu_host",
        "triton",
        "triton.language",
    ):
        sys.modules[module] = MagicMock()
    from exllamav3 import Config, Model
    from exllamav3.conversion.allocation import create_q_strategy
    from exllamav3.modules.quant.exl3_lib.quantize import codebook_markers, pack_trellis

    config = Config.from_directory(str(folder))
    rates, mean = create_q_strategy(Model.from_config(config), None, config, bits, head_bits, 0, 0)
    del sys.modules["triton"], sys.modules["triton.language"]  # PyTorch would find them too.
    tensors = load_file(folder / "model.safetensors")
    for name, rate in rates.items():
        outputs, inputs = tensors.pop(f"{name}.weight").shape
        tiles = torch.zeros(inputs // 16, outputs // 16, 256, dtype=torch.int16)
        parts = {
            "trellis": pack_trellis(tiles, {"K": rate}),
            "suh": torch.zeros(inputs, dtype=torch.half),
            "svh": torch.zeros(outputs, dtype=torch.half),
            **codebook_markers({codebook: True}),
        }
        tensors |= {f"{name}.{key}": tensor for key, tensor in parts.items()}
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, folder / "new")
    (folder / "new").replace(folder / "model.safetensors")
    source.config.quantization_config = {
        "quant_method": "exl3",
        "bits": mean,
        "head_bits": head_bits,
        "codebook": codebook,
    }
    source.config.save_pretrained(folder)


def auto_round_cases() -> Iterator[tuple[str, Writer]]:
    mixed = {
        "model.layers.0.mlp.up_proj": {"bits": 16},
        "self_attn": {"bits": 8, "group_size": 32},
        "lm_head": {"bits": 4},
    }
    for scheme in ("W4A16", "W2A16", "W3A16", "W8A16", "MXFP4", "MXFP8", "FP8_BLOCK"):
        yield scheme, partial(write_auto_round, "auto_round", {"scheme": scheme}, "llama")
    yield "awq", partial(write_auto_round, "auto_round:auto_awq", {"sym": False}, "llama")
    yield "mixed", partial(write_auto_round, "auto_round", {"layer_config": mixed}, "llama")
    yield "moe", partial(write_auto_round, "auto_round", {}, "qwen3_moe")


def quark_cases() -> Iterator[tuple[str, Writer]]:
    schemes = "fp8 ptpc_fp8 int8 int4_wo_128 uint4_wo_32 mxfp4 mxfp4_fp8 mxfp6_e2m3 nvfp4"
    for scheme in schemes.split():
        yield scheme, partial(write_quark, scheme, {}, "llama")
    mixed = {
        "layer_config": {"*self_attn*": "ptpc_fp8"},
        "exclude_layers": ["lm_head", "*layers.1.mlp.*"],
    }
    yield "mixed", partial(write_quark, "mxfp4", mixed, "llama")
    yield "cache", partial(write_quark, "fp8", {"kv_cache_scheme": "fp8"}, "llama")
    yield "moe", partial(write_quark, "mxfp4", {}, "qwen3_moe")


def mlx_cases() -> Iterator[tuple[str, Writer]]:
    def mixed(path: str, _: Any) -> Json | bool:
        return {"bits": 6, "group_size": 32} if path.endswith(("down_proj", "lm_head")) else True

    for bits, group in ((4, 64), (3, 128), (8, 32)):
        yield f"{bits}-g{group}", partial(write_mlx, {"bits": bits, "group_size": group}, "qwen2")
    for mode in ("mxfp4", "nvfp4", "mxfp8"):
        yield mode, partial(write_mlx, {"mode": mode}, "llama")
    yield "mixed", partial(write_mlx, {"quant_predicate": mixed}, "llama")
    yield "moe", partial(write_mlx, {}, "qwen3_moe")


def cases() -> Iterator[tuple[str, str, Writer]]:
    """Each case's name, the library that writes it, and how."""
    nf4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    bitsandbytes: dict[str, Json] = {
        "nf4-nested": {**nf4, "bnb_4bit_use_double_quant": True},
        "nf4": {**nf4, "bnb_4bit_quant_storage": "bfloat16"},
        "fp4": {"load_in_4bit": True},
        "int8": {"load_in_8bit": True},
        "skip": {**nf4, "llm_int8_skip_modules": ["down_proj", "model.layers.1.self_attn"]},
    }
    for name, options in bitsandbytes.items():
        yield f"bnb-{name}", "bitsandbytes", partial(write_bitsandbytes, options)
    for version, group in (
        ("gemm", 128),
        ("gemm", -1),
        ("gemv", 128),
        ("gemv", 32),
        ("gemv_fast", 64),
    ):
        yield f"awq-{version}-g{group}", "autoawq", partial(write_awq, version, group)
    for bits, group in ((4, 128), (3, 32), (8, -1), (2, 64)):
        yield f"gptq-{bits}-g{group}", "auto-gptq", partial(write_gptq, bits, group)

    presets = (
        "FP8 FP8_DYNAMIC FP8_BLOCK W8A8 W8A16 W4A16 W4A16_ASYM W4A8 NVFP4 NVFP4A16 MXFP4 MXFP8"
    )
    configs: dict[str, Json] = {
        preset: {"config_groups": {preset: ["Linear"]}} for preset in presets.split()
    }
    int8 = {"num_bits": 8, "type": "int", "strategy": "tensor"}
    configs["static-asymmetric"] = {
        "config_groups": {
            "group_0": {
                "targets": ["Linear"],
                "weights": int8,
                "input_activations": {**int8, "symmetric": False},
            }
        }
    }
    configs["mixed"] = {
        "config_groups": {"FP8_DYNAMIC": ["re:.*self_attn.*"], "W4A16": ["Linear"]},
        "ignore": ["model.layers.0.mlp.up_proj", r"re:.*\.1\.self_attn\.[qk]_proj$"],
        "kv_cache_scheme": {"num_bits": 8, "type": "float", "strategy": "tensor"},
    }
    for name, config in configs.items():
        yield f"ct-{name}", "compressed-tensors", partial(write_compressed_tensors, config)

    for recipe in [
        "FP8_DEFAULT",
        "FP8_PER_CHANNEL_PER_TOKEN",
        "FP8_2D_BLOCKWISE_WEIGHT_ONLY",
        "NVFP4_DEFAULT",
        "W4A16_NVFP4",
        "MXFP8_DEFAULT",
        "INT8_WEIGHT_ONLY",
        "W4A8_NVFP4_FP8",
        "W4A8_MXFP4_FP8",
        "MXFP4_DEFAULT",
    ]:
        yield (
            f"modelopt-{recipe}",
            "nvidia-modelopt",
            partial(write_modelopt, f"{recipe}_CFG", "llama", False),
        )
    yield (
        "modelopt-mixed",
        "nvidia-modelopt",
        partial(write_modelopt, "NVFP4_DEFAULT_CFG", "llama", True),
    )
    yield (
        "modelopt-moe",
        "nvidia-modelopt",
        partial(write_modelopt, "NVFP4_DEFAULT_CFG", "qwen3_moe", False),
    )

    yield "fp8-block", "transformers", partial(write_fp8, {}, "llama")
    yield "fp8-moe", "transformers", partial(write_fp8, {}, "qwen3_moe")
    yield "fp8-fp4-experts", "transformers", partial(write_fp8, {"scale_fmt": "ue8m0"}, "qwen3_moe")
    yield "fp8-fbgemm", "transformers", write_fbgemm
    static = {"weight_block_size": None, "activation_scheme": "static"}
    yield "fp8-tensor", "transformers", partial(write_fp8, static, "llama")

    yield from ((f"auto-round-{name}", "auto-round", write) for name, write in auto_round_cases())
    yield from ((f"quark-{name}", "amd-quark", write) for name, write in quark_cases())
    yield from ((f"mlx-{name}", "mlx-lm", write) for name, write in mlx_cases())
    yield "exl3-4", "exllamav3", partial(write_exl3, 4, 6, "3inst", "llama")
    yield "exl3-moe", "exllamav3", partial(write_exl3, 3, 8, "mcg", "qwen3_moe")


def record(folder: Path) -> Json:
    """The configs, and the bytes of each block (by index) and of the rest (under "other")."""
    sizes: Counter[str] = Counter()
    shards = [load_file(file).items() for file in folder.glob("*.safetensors")]
    for name, tensor in chain.from_iterable(shards):
        block = re.match(r"model\.layers\.(\d+)\.", name)
        if ".quant_state." in name:
            # This text is not kept in memory, but the float32 offset that it holds is.
            size = 4 if b"nested_offset" in tensor.numpy().tobytes() else 0
        elif name.endswith((".weight_format", ".k_scale", ".v_scale", "_proj.output_scale")):
            size = 0  # A version number, and the scales of the cache.
        else:
            size = tensor.nbytes
        sizes[block[1] if block else "other"] += size
    result = {"config": json.loads((folder / "config.json").read_text())}
    if (side_file := folder / "hf_quant_config.json").exists():
        result["hf_quant_config"] = json.loads(side_file.read_text())
    other = sizes.pop("other")
    return {
        **result,
        "block_bytes": [sizes[index] for index in sorted(sizes)],
        "other_bytes": other,
    }


def main() -> None:
    output, prefixes = Path(sys.argv[1]), tuple(sys.argv[2:])
    results = json.loads(output.read_text()) if prefixes else {}
    for name, library, write in cases():
        if not prefixes or name.startswith(prefixes):
            with tempfile.TemporaryDirectory() as folder:
                print(name)
                write(Path(folder))
                writer = f"{library} {importlib.metadata.version(library)}"
                results[name] = {"writer": writer, **record(Path(folder))}
    lines = (
        f"{json.dumps(name)}: {json.dumps(case, separators=(',', ':'))}"
        for name, case in results.items()
    )
    output.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
