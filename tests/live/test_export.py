"""`quantize`, `place`, `offload` and header sizes against the libraries that read the results."""

import json
import struct
import subprocess

import gguf
import numpy as np
import pytest
import torch
import transformers
from accelerate import dispatch_model
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig

SMALL = {"hidden_size": 128, "num_hidden_layers": 4, "num_attention_heads": 4, "vocab_size": 256}
CONFIGS = {
    "llama": {"intermediate_size": 320, "num_key_value_heads": 2},
    "qwen2": {"intermediate_size": 192, "num_key_value_heads": 2, "tie_word_embeddings": True},
    "gpt2": {"bos_token_id": 0, "eos_token_id": 0},
    "mixtral": {"intermediate_size": 64, "num_key_value_heads": 2, "num_local_experts": 4},
}
SETTINGS = {
    "nf4": {
        "load_in_4bit": True,
        "bnb_4bit_quant_type": "nf4",
        "bnb_4bit_use_double_quant": True,
        "bnb_4bit_compute_dtype": torch.bfloat16,
    },
    "int8": {"load_in_8bit": True},
}


def ask(*words):
    command = ["blockfit", *map(str, words), "--format", "json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def logits(model):
    with torch.no_grad():
        return model.eval()(torch.arange(16)[None]).logits.float()


def run_recipe(answer):
    names = {}
    exec(answer["recipe"], names)
    return names["model"]


def save(model_type, folder, dtype=torch.bfloat16):
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **SMALL, **CONFIGS[model_type])
    AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(
        folder, max_shard_size="500KB"
    )
    return folder


def stored(folder):
    return {
        name: value
        for file in folder.glob("*.safetensors")
        for name, value in load_file(file).items()
    }


@pytest.mark.parametrize("quant", SETTINGS)
@pytest.mark.parametrize("model_type", ["llama", "qwen2", "gpt2"])
def test_quantized_logits_match_transformers_own(tmp_path, model_type, quant):
    source = save(model_type, tmp_path / "source")
    output = tmp_path / 'the "résultat"'
    answer = ask("quantize", source, output, "--quant", quant, "--max-shard-size", "200KB")

    ours = logits(run_recipe(answer))
    settings = BitsAndBytesConfig(**SETTINGS[quant])
    theirs = logits(AutoModelForCausalLM.from_pretrained(source, quantization_config=settings))
    unquantized = logits(AutoModelForCausalLM.from_pretrained(source))
    print(
        "relative to the quantization error:",
        (ours - theirs).norm() / (theirs - unquantized).norm(),
    )
    assert (ours - theirs).norm() < 0.25 * (theirs - unquantized).norm()

    tensors = stored(output)
    states = [name for name in tensors if ".quant_state." in name]
    data = [
        value for name, value in tensors.items() if name not in states and "_format" not in name
    ]
    predicted = ask("size", source, "--quant", quant)["weight_bytes"]
    # Each quant_state holds a float32 offset as text.
    assert sum(value.nbytes for value in data) + 4 * len(states) == predicted
    resized = ask("size", output)
    assert (resized["weight_bytes"], resized["checkpoint"]["disagreements"]) == (predicted, [])


def test_quantize_memory_does_not_follow_the_model(tmp_path):
    """A model of 400 MiB, as a hole in its file, whose largest tensor has 8 MiB."""
    config = AutoConfig.for_model(
        "llama", hidden_size=1024, intermediate_size=4096, num_hidden_layers=12, vocab_size=4096
    )
    with torch.device("meta"):
        tensors = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).state_dict()
    config.save_pretrained(tmp_path / "source")
    header, end = {}, 0
    for name, value in tensors.items():
        header[name] = {
            "dtype": "BF16",
            "shape": value.shape,
            "data_offsets": [end, end + value.nbytes],
        }
        end += value.nbytes
    text = json.dumps(header).encode()
    with (tmp_path / "source/model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    limit = 2 * max(value.nbytes for value in tensors.values()) + 200 * 2**20
    assert end > limit
    # The limit is on address space, which is never less than resident memory.
    command = f'ulimit -v {limit // 1024} && exec blockfit quantize "$0" "$1" --threads 1'
    subprocess.run(["sh", "-c", command, tmp_path / "source", tmp_path / "out"], check=True)


@pytest.mark.parametrize(
    ("model_type", "dtype"),
    [
        ("llama", torch.bfloat16),
        ("gpt2", torch.float32),
        ("mixtral", torch.bfloat16),
        ("qwen2", torch.float16),
    ],
)
def test_dispatch_model_runs_from_our_map_and_folder(tmp_path, model_type, dtype):
    source = save(model_type, tmp_path / "source", dtype)
    reference = AutoModelForCausalLM.from_pretrained(source)
    expected = logits(reference)
    host = reference.get_memory_footprint() * 4 // 5
    placed = ask("place", source, "--host-memory", host, "--disk", "1GiB", "--context", 16)
    assert set(placed["device_map"].values()) == {"cpu", "disk"}
    (tmp_path / "placed.json").write_text(json.dumps(placed))
    folder = tmp_path / "offload"
    answer = ask("offload", source, folder, "--device-map", tmp_path / "placed.json")
    files = list(folder.glob("*.dat"))
    assert sum(file.stat().st_size for file in files) == placed["tiers"][-1]["weight_bytes"]

    models = [
        run_recipe(answer),
        dispatch_model(reference, placed["device_map"], offload_dir=folder),
    ]
    assert all(torch.equal(logits(model), expected) for model in models)
    for file in files:
        file.write_bytes(bytes(file.stat().st_size))
    assert not any(torch.equal(logits(model), expected) for model in models)


def test_the_recipe_without_a_disk_loads(tmp_path):
    source = save("llama", tmp_path)
    placed = ask("place", source, "--host-memory", "1GiB", "--quant", "nf4", "--context", 16)
    model = run_recipe(placed)
    assert model.is_loaded_in_4bit
    assert logits(model).isfinite().all()


def test_a_sharded_moe_weighs_the_sum_of_its_tensors(tmp_path):
    source = save("mixtral", tmp_path)
    total = sum(value.nbytes for value in stored(source).values())
    answer = ask("size", source)
    assert answer["weight_bytes"] == answer["checkpoint"]["stored_bytes"] == total
    assert answer["checkpoint"]["disagreements"] == []


def test_every_ggml_type_weighs_what_gguf_reads(tmp_path):
    path = tmp_path / "types.gguf"
    writer = gguf.GGUFWriter(path, "unheard_of")
    # The package still counts Q8_1's two halves as floats. llama.cpp never stores that type.
    kinds = [kind for kind in gguf.GGML_QUANT_SIZES if kind.name != "Q8_1"]
    for kind in kinds:
        row = np.zeros((3, 2 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        writer.add_tensor(kind.name, row, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    ours = {share["type"]: share["bytes"] for share in ask("size", path)["checkpoint"]["types"]}
    assert ours == {tensor.name: tensor.n_bytes for tensor in gguf.GGUFReader(path).tensors}


def test_real_gpt2_from_the_hub_weighs_the_sum_of_its_tensors(tmp_path, monkeypatch):
    name = "openai-community/gpt2"
    tensors = load_file(transformers.utils.cached_file(name, "model.safetensors"))
    transformers.utils.cached_file(name, "config.json")
    cached = ask("size", name)["checkpoint"]
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    assert ask("size", name, "--headers")["checkpoint"] == cached
    assert cached["stored_bytes"] == sum(value.nbytes for value in tensors.values())
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(name))
    assert cached["weight_bytes"] == sum(value.nbytes for value in model.parameters())
    assert cached["disagreements"] == []
