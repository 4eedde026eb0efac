"""Writes tests/checkpoints/data with transformers, safetensors, gguf and accelerate.

expected.json has what those libraries themselves say about the files.
"""

import json
import shutil
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from accelerate.utils import offload_state_dict
from safetensors.torch import load_file

DATA = Path(__file__).resolve().parents[4] / "tests/checkpoints/data"


def write_moe(folder: Path) -> dict[str, int]:
    config = transformers.AutoConfig.for_model(
        "mixtral",
        hidden_size=8,
        intermediate_size=12,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        num_local_experts=3,
        vocab_size=16,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size=2000)
    tensors = [
        tensor for file in folder.glob("*.safetensors") for tensor in load_file(file).values()
    ]
    return {
        "tensors": len(tensors),
        "bytes": sum(tensor.nbytes for tensor in tensors),
        "parameters": model.num_parameters(),
        "block_bytes": sum(parameter.nbytes for parameter in model.model.layers[0].parameters()),
    }


def write_gguf(folder: Path) -> dict[str, int]:
    """A two-block Llama in three parts, with 2 heads and 1 KV head of width 16."""
    folder.mkdir()
    writer = gguf.GGUFWriter(folder / "tiny-Q4_0.gguf", "llama", split_max_tensors=8)
    writer.add_block_count(2)
    writer.add_context_length(128)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(32)
    writer.add_head_count(2)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_token_list([f"t{number}" for number in range(8)])
    writer.add_token_scores([0.0] * 8)

    def add(name: str, rows: int, kind: gguf.GGMLQuantizationType) -> None:
        values = np.random.default_rng(rows).standard_normal((rows, 32), dtype=np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)

    add("token_embd", 8, gguf.GGMLQuantizationType.Q8_0)
    for block in range(2):
        for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            rows = 16 if name in ("attn_k", "attn_v") else 32
            add(f"blk.{block}.{name}", rows, gguf.GGMLQuantizationType.Q4_0)
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{block}.{name}.weight", np.ones(32, np.float32))
    writer.add_tensor("output_norm.weight", np.ones(32, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    tensors = [tensor for file in folder.iterdir() for tensor in gguf.GGUFReader(file).tensors]
    return {
        "tensors": len(tensors),
        "bytes": sum(int(tensor.n_bytes) for tensor in tensors),
        "parameters": sum(int(tensor.n_elements) for tensor in tensors),
    }


def write_offload(folder: Path) -> None:
    tensors = {
        "matrix": torch.tensor([[1, -2, 0.5], [3, 4, 0]], dtype=torch.bfloat16),
        "scalar": torch.tensor(2.5),
        "empty": torch.empty(0, 3),
        "ids": torch.tensor([7, -1]),
    }
    offload_state_dict(folder, tensors)


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir(parents=True)
    expected = {"moe": write_moe(DATA / "moe"), "gguf": write_gguf(DATA / "gguf")}
    write_offload(DATA / "offload")
    (DATA / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    main()
