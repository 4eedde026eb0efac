"""Runs requests through vLLM's own scheduler, as its engine core would, with no model behind it."""

from collections import deque
from collections.abc import Sequence
from typing import Any
from unittest.mock import MagicMock

from tools.workshop.oracle.vllm_on_paper import GPU  # noqa: F401  # isort: skip

from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import get_hash_fn_by_name
from vllm.v1.core import kv_cache_utils
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request

SHARED_TOKEN, SAMPLED_TOKEN, FIRST_OWN_TOKEN = 1, 2, 3


def replay(
    config: Any, layout: Any, lengths: Sequence[Sequence[int]], users: int, shared: int = 0
) -> dict[str, int]:
    """Each of the users sends the next (input, output) of `lengths` when its last is answered."""
    page, hashed = kv_cache_utils.resolve_kv_cache_block_sizes(layout, config)
    scheduler = config.scheduler_config.get_scheduler_cls()(
        vllm_config=config,
        kv_cache_config=layout,
        structured_output_manager=MagicMock(should_advance=lambda *_, **__: False),
        block_size=page,
        hash_block_size=hashed,
    )
    hasher = None
    if config.cache_config.enable_prefix_caching:
        digest = get_hash_fn_by_name(config.cache_config.prefix_caching_hash_algo)
        kv_cache_utils.init_none_hash(digest)
        hasher = kv_cache_utils.get_request_block_hasher(
            hashed, digest, config.num_hash_lookahead_tokens
        )

    sent: list[Any] = []
    under_way: deque[tuple[Any, Any]] = deque()
    found = dict.fromkeys(("steps", "peak_pages", "peak_running"), 0)
    while True:
        while len(sent) < len(lengths) and len(scheduler.requests) < users:
            prompt, answer = lengths[len(sent)]
            tokens = [SHARED_TOKEN] * shared + [FIRST_OWN_TOKEN + len(sent)] * (prompt - shared)
            sampling = SamplingParams(max_tokens=answer, ignore_eos=True)
            sent.append(Request(str(len(sent)), tokens, sampling, None, block_hasher=hasher))
            scheduler.add_request(sent[-1])
        if not (scheduler.requests or under_way):
            return {**found, "preemptions": sum(request.num_preemptions for request in sent)}
        step = scheduler.schedule()
        free = scheduler.kv_cache_manager.block_pool.get_num_free_blocks()
        found["peak_pages"] = max(found["peak_pages"], layout.num_blocks - 1 - free)
        found["peak_running"] = max(found["peak_running"], len(scheduler.running))
        if names := list(step.num_scheduled_tokens):
            found["steps"] += 1
            sampled = [[SAMPLED_TOKEN] * (not sent[int(name)].is_prefill_chunk) for name in names]
            under_way.append((step, ModelRunnerOutput(req_ids=names, sampled_token_ids=sampled)))
        if under_way and (not names or len(under_way) >= config.max_concurrent_batches):
            scheduler.update_from_output(*under_way.popleft())
