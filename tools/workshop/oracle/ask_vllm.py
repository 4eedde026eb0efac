"""What vLLM's own code makes of a serve line: its settings, each stage's weights, and its pages."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

from tools.workshop.oracle.vllm_on_paper import lead_stage  # isort: skip

import torch
from vllm.config import set_current_vllm_config
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.lora.worker_manager import LRUCacheWorkerLoRAManager
from vllm.model_executor.model_loader.base_loader import BaseModelLoader
from vllm.model_executor.model_loader.utils import initialize_model, process_weights_after_loading
from vllm.platforms import current_platform
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.engine.core import EngineCore
from vllm.v1.worker.gpu.attn_utils import get_kv_cache_layer_configs
from vllm.v1.worker.gpu.spec_decode.eagle.utils import load_eagle_model
from vllm.v1.worker.worker_base import WorkerBase
from vllm.v1.worker.workspace import init_workspace_manager

from tools.workshop.oracle.paper_gpu import META, OnPaper, returning

Json = dict[str, Any]
MIB = 2**20
PARSER = FlexibleArgumentParser()
SERVE_PARSER = ServeSubcommand().subparser_init(PARSER.add_subparsers(dest="subparser"))


def configure(words: Sequence[str]) -> Any:
    arguments = PARSER.parse_args(["serve", *words])
    arguments.model = arguments.model_tag or arguments.model
    ServeSubcommand().validate(arguments)
    engine = AsyncEngineArgs.from_cli_args(arguments)
    return engine.create_engine_config(UsageContext.OPENAI_API_SERVER)


def held_tensors(model: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    yield from model.named_parameters()
    yield from model.named_buffers()
    # Kernels keep some repacked weights as plain attributes.
    for prefix, module in model.named_modules():
        for name, value in vars(module).items():
            for item in value if isinstance(value, list | tuple) else [value]:
                yield f"{prefix}.{name}", item


def allocator_bytes(size: int) -> int:
    """PyTorch's allocator leaves up to 1 MiB of a large block's segment attached to it.

    The meta device has no allocator, so this one rule is ours. Published logs bear it out.
    """
    size += -size % 512
    spare = -size % (2 * MIB)
    return size + spare if size >= 10 * MIB and spare <= MIB else size


def weigh(models: Sequence[torch.nn.Module]) -> Counter[str]:
    """Bytes on the device, by tensor name with N for its numbers. Shared storage counts once."""
    seen, sizes = set(), Counter[str]()
    for index, model in enumerate(models):
        for name, held in held_tensors(model):
            wrapped = not isinstance(held, torch.Tensor) and hasattr(held, "storage")
            tensor = getattr(held.storage, "data", None) if wrapped else held
            # A rotary table that was computed on the host moves to the GPU when it is first used.
            if not isinstance(tensor, torch.Tensor) or not (tensor.is_meta or "cos_sin" in name):
                continue
            storage = tensor.untyped_storage()
            if storage._cdata not in seen:
                seen.add(storage._cdata)
                key = "draft:" * index + re.sub(r"\.\d+\b", ".N", name)
                sizes[key] += allocator_bytes(storage.nbytes())
    return sizes


def load(build: Callable[[], torch.nn.Module], model_config: Any) -> torch.nn.Module:
    with set_default_torch_dtype(model_config.dtype):
        with META:
            model = build()
        process_weights_after_loading(model, model_config, META)
    return model


def load_without_files(self: Any, vllm_config: Any, model_config: Any, prefix: str = "") -> Any:
    return load(lambda: self.create_model(vllm_config, model_config, prefix), model_config)


def load_models(config: Any, last_stage: bool) -> list[torch.nn.Module]:
    """The model with its adapter slots, and any draft, as the model runner would hold them."""
    model = load(
        lambda: initialize_model(vllm_config=config, model_config=config.model_config),
        config.model_config,
    )
    if config.lora_config:
        adapters = LRUCacheWorkerLoRAManager(config, META, model.embedding_modules)
        model = adapters.create_lora_manager(model, config)
    if not (
        last_stage
        and config.speculative_config
        and config.speculative_config.uses_target_hidden_states
    ):
        return [model]
    layers = config.compilation_config.static_forward_context
    targets = set(layers)
    BaseModelLoader.load_model = load_without_files
    draft = load_eagle_model(model, config)
    for name in layers.keys() - targets:
        layers[name].is_draft_layer = True
    return [model, draft]


class Workers:
    """What the engine's core asks of its workers as it lays out the cache, with the pool given."""

    def __init__(self, configs: Sequence[Any], pool_bytes: int) -> None:
        self.configs = configs
        self.determine_available_memory = returning([pool_bytes] * len(configs))
        self.compile_or_warm_up_model = returning([])

    def on_each(self, method: Callable[..., Any], *args: Any) -> list[Any]:
        answers = []
        for config in self.configs:
            with set_current_vllm_config(config):
                answers.append(method(SimpleNamespace(vllm_config=config), *args))
        return answers

    def get_kv_cache_layer_configs(self) -> list[Any]:
        return self.on_each(lambda worker: get_kv_cache_layer_configs(worker.vllm_config))

    def __getattr__(self, name: str) -> Any:
        if name.endswith(("_block_size", "_layout", "_layouts")):
            return lambda *args: self.on_each(getattr(WorkerBase, name), *args)
        return returning(None)


def lay_out_cache(config: Any, stages: Sequence[Any], pool_bytes: int) -> Any:
    with OnPaper():
        core = MagicMock(model_executor=Workers(stages, pool_bytes))
        return EngineCore._initialize_kv_caches(core, config)


def answer(words: Sequence[str], pool_bytes: int, found: Json) -> tuple[Any, Any]:
    """Fills `found` step by step, so that a failure keeps what came before it.

    Returns the engine's config and its cache layout, which a scheduler takes.
    """
    config = configure(words)
    scheduler = config.scheduler_config
    found["architecture"] = config.model_config.architecture
    found["settings"] = {
        "context": config.model_config.max_model_len,
        "dtype": str(config.model_config.dtype).removeprefix("torch."),
        "max_batched_tokens": scheduler.max_num_batched_tokens,
        "max_seqs": scheduler.max_num_seqs,
    }
    count = config.parallel_config.pipeline_parallel_size
    stages = [config] if count == 1 else [configure(words) for _ in range(count)]
    init_workspace_manager(META)
    models, tensors = [], []
    for index, stage in enumerate(stages):
        with OnPaper(), set_current_vllm_config(stage):
            lead_stage(stage, index)
            models.append(load_models(stage, last_stage=index + 1 == count))
            current_platform.update_block_size_for_backend(stage)
        tensors.append(weigh(models[-1]))
    found["tensors"] = tensors
    found["weight_bytes"] = [sizes.total() for sizes in tensors]
    layout = lay_out_cache(config, stages, pool_bytes)
    found["pages"] = layout.num_blocks
    found["max_concurrency"] = config.cache_config.kv_cache_max_concurrency
    found["groups"] = [
        {
            "kind": group.manager_cls.__name__.removesuffix("Manager"),
            "layers": len(group.layer_names),
            "tokens_per_page": group.block_size,
            "page_bytes": group.page_size_bytes,
            "pages_per_request": group.max_allocated_blocks_per_request(config),
        }
        for group in layout.kv_cache_groups
    ]
    return config, layout
