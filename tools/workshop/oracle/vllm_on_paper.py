"""Runs the CUDA build of vLLM on a paper GPU. Importing this module sets that up.

BLOCKFIT_ORACLE_GPU names the card, as blockfit does.
"""

# Each patch must be in place before the next import.
# ruff: noqa: E402

import os
import sys
from typing import Any
from unittest.mock import MagicMock

from tools.workshop.oracle.sealed import seal

seal()

import torch
from torch.testing._internal.distributed.fake_pg import FakeStore

from tools.workshop.oracle import paper_gpu
from tools.workshop.oracle.paper_gpu import returning

GPU = os.environ.get("BLOCKFIT_ORACLE_GPU", "h100-80gb")
OWN_LIBRARIES = (
    "_C_stable_libtorch _deepselect_C _flashkda_C _flashmla_C _flashmla_extension_C "
    "_moe_C_stable_libtorch third_party.deep_gemm vllm_flash_attn._vllm_fa2_C "
    "vllm_flash_attn._vllm_fa3_C vllm_flash_attn.cute"
)
OTHER_LIBRARIES = "cuda cutlass flashinfer nvtx quack tilelang torchaudio torchcodec"
paper_gpu.install(
    paper_gpu.CARDS[GPU],
    [*(f"vllm.{name}" for name in OWN_LIBRARIES.split()), *OTHER_LIBRARIES.split()],
    ["_C", "_moe_C"],
)

# Humming repacks weights on the card itself. Without it, vLLM takes Marlin's kernels.
sys.modules["humming"] = None  # type: ignore[assignment]

from vllm import platforms

platforms.resolve_current_platform_cls_qualname = returning(
    "vllm.platforms.cuda.NonNvmlCudaPlatform"
)

from vllm.platforms.cuda import NonNvmlCudaPlatform

for question, answer in {
    "device_count": 64,
    "get_cuda_runtime_major": 13,
    "is_fully_connected": True,
    "is_pin_memory_available": False,
}.items():
    setattr(NonNvmlCudaPlatform, question, classmethod(returning(answer)))

from vllm.utils import network_utils

# A config records some ports, and nothing listens on them.
network_utils.get_open_port = returning(20_000)
network_utils.get_open_ports_list = lambda count=5, *_, **__: [20_001 + i for i in range(count)]

from vllm.distributed import parallel_state
from vllm.model_executor.models import registry

registry._run_in_subprocess = lambda function: function()  # Another process would have no card.
parallel_state._node_count = returning(1)
new_group, init_coordinator = torch.distributed.new_group, parallel_state.GroupCoordinator.__init__


def init_without_peers(self: Any, *args: Any, **kwargs: Any) -> None:
    kwargs |= {"use_device_communicator": False, "use_message_queue_broadcaster": False}
    init_coordinator(self, *args, **kwargs)
    self.device_communicator = MagicMock() if self.world_size > 1 else None


torch.distributed.new_group = lambda ranks=None, **_: new_group(ranks, backend="fake")
parallel_state.GroupCoordinator.__init__ = init_without_peers


def lead_stage(config: Any, stage: int) -> None:
    """Makes this process the first rank of a pipeline stage, whose peers never speak."""
    sizes = config.parallel_config
    rank = stage * sizes.tensor_parallel_size * sizes.prefill_context_parallel_size
    if torch.distributed.is_initialized():
        parallel_state.destroy_model_parallel()
        parallel_state.destroy_distributed_environment()
    torch.distributed.init_process_group(
        "fake", store=FakeStore(), rank=rank, world_size=sizes.world_size_across_dp
    )
    parallel_state.init_distributed_environment(sizes.world_size, rank, "env://", 0, "fake")
    parallel_state.ensure_model_parallel_initialized(
        sizes.tensor_parallel_size,
        sizes.pipeline_parallel_size,
        sizes.prefill_context_parallel_size,
        sizes.decode_context_parallel_size,
    )
