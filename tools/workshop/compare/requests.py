"""Draws requests as users would put them: mostly sound, and now and then mistaken."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from tools.workshop.compare.models import Files, Json, Model

GIB = 2**30
VLLM = ["vllm", *(f"vllm@0.{minor}" for minor in range(15, 37))]
SGLANG = ["sglang", "sglang@0.5.9", "sglang@1.0"]
PETALS_FAMILIES = ("bloom", "falcon", "llama", "mixtral")
COMMON_GPUS = ["h100", "h200", "b200", "a100-80gb", "l40s", "l4", "rtx-4090"]
MISTAKES = [
    *("--tp 3", "--tp 0", "--pp 999", "--gpu h1000", "--context 99999999", "--context lots"),
    *("--quant int3", "--dtype int8", "--utilization 1.5", "--engine tgi", "--engine vllm@0.2"),
    *("--kv-dtype fp8_ds_mla", "--dp-attention 3", "--partition 1,1", "--page-tokens 7"),
    *("--lengths 2k:70%", "--cache-tokens 5", "--cache-bytes 1GiB", "--no-such-flag"),
    *("--expert-parallel", "--engine petals", "--gpu t4", "--max-batched-tokens 1"),
]
# How often each kind of request is drawn. Each is a method of Draw.
KINDS = {
    "size": 18,
    "plan": 32,
    "pasted": 12,
    "petals": 3,
    "search": 5,
    "pipeline": 8,
    "fleet": 4,
    "swarm": 3,
    "spill": 5,
    "calibrate": 5,
    "profiled": 2,
    "listing": 1,
}


@dataclass(frozen=True)
class Request:
    kind: str
    words: tuple[str, ...]
    output_format: str


@dataclass(frozen=True)
class Subjects:
    pools: list[list[Model]]  # Each is drawn from equally often.
    gpus: dict[str, int]  # Bytes by name.
    files: Files


class Draw:
    """One request. Its seed alone decides it, so a subset of a comparison repeats the whole."""

    def __init__(self, subjects: Subjects, seed: str) -> None:
        self.subjects = subjects
        self.random = random.Random(seed)
        self.kind = self.random.choices(list(KINDS), list(KINDS.values()))[0]
        self.model = self.pick(self.pick(subjects.pools))

    def request(self) -> Request:
        words = getattr(self, self.kind)()
        if self.chance(0.05):
            words += self.pick(MISTAKES).split()
        output_format = self.pick(["text", "markdown", "html"]) if self.chance(0.2) else "json"
        return Request(self.kind, (*map(str, words), f"--format={output_format}"), output_format)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick[T](self, choices: Sequence[T]) -> T:
        return self.random.choice(choices)

    def flag(self, probability: float, name: str, *values: object) -> list[object]:
        if not self.chance(probability):
            return []
        return [name, self.pick(values)] if values else [name]

    def petals_model(self) -> Model:
        models = (model for pool in self.subjects.pools for model in pool)
        return self.pick([m for m in models if m.model_type in PETALS_FAMILIES and not m.quantized])

    def gpu(self) -> str:
        return self.pick(COMMON_GPUS if self.chance(0.7) else list(self.subjects.gpus))

    def engine(self) -> str:
        return self.pick(SGLANG if self.chance(0.3) else VLLM)

    def context(self) -> int:
        return min(self.pick([512, 2048, 5000, 8192, 32768, 131072]), self.model.max_context)

    def layout(self, gpu: str) -> tuple[int, int]:
        """TP and PP, mostly near the least that holds the weights."""
        memory = self.subjects.gpus.get(gpu, 60 * GIB)
        wanted = self.model.weight_bytes / memory * self.pick([1, 1.5, 2, 4])
        tp = max(2 ** math.ceil(math.log2(max(wanted, 1))), self.pick([1, 1, 1, 2, 4, 8]))
        tp = math.gcd(tp, self.model.heads, 16)
        return tp, min(max(math.ceil(wanted / tp), self.pick([1, 1, 1, 2, 3])), self.model.blocks)

    def workload(self, engine: str) -> list[object]:
        words: list[object] = ["--engine", engine]
        if self.chance(0.08):
            words += ["--lengths", f"{self.context() // 4}:70%,{self.context()}:30%"]
        else:
            words += self.flag(0.85, "--context", self.context())
        if not self.model.quantized:
            words += self.flag(0.15, "--quant", "fp8", "fp8", "fp8", "none", "nf4")
        if engine in SGLANG:
            words += self.flag(0.08, "--cache-tokens", "20k", "500K")
        return [
            *words,
            *self.flag(0.6, "--users", 1, 4, 16, 50, 300, 2000),
            *self.flag(0.1, "--dtype", "bfloat16", "float16", "float32"),
            *self.flag(0.2, "--kv-dtype", "fp8", "fp8", "fp8_e5m2", "auto"),
            *self.flag(0.3, "--utilization", 0.5, 0.8, 0.9, "95%"),
            *self.flag(0.1, "--reserved", "500MiB", "2GiB", "10GB"),
            *self.flag(0.15, "--max-batched-tokens", 2048, 4096, "16K"),
            *self.flag(0.15, "--max-seqs", 1, 16, 128, 512),
            *self.flag(0.08, "--page-tokens", 16, 32, 64, 128),
            *self.flag(0.15, "--eager"),
            *self.flag(0.15, self.pick(["--prefix-caching", "--prefix-caching=false"])),
            *self.flag(0.08, "--text-only"),
        ]

    def size(self) -> list[object]:
        quant = self.flag(0.6, "--quant", "none", "int8", "nf4", "fp8")
        if "fp8" in quant:
            quant += self.flag(0.3, "--fp8-transpose") + self.flag(0.3, "--fp8-high-precision")
        return [
            *("size", self.model.name, *quant),
            *self.flag(0.3, "--dtype", "bfloat16", "float16", "float32"),
            *self.flag(0.1, "--eps", 0, 0.05),
            *self.flag(0.5, "--tensors"),
        ]

    def plan(self) -> list[object]:
        gpu, engine = self.gpu(), self.engine()
        tp, pp = self.layout(gpu)
        words = ["plan", self.model.name, "--gpu", gpu, "--tp", tp, *self.workload(engine)]
        if pp > 1 and self.chance(0.3):
            cuts = [0, *sorted(self.random.sample(range(1, self.model.blocks), pp - 1))]
            ends = [*cuts[1:], self.model.blocks]
            words += ["--partition", ",".join(str(b - a) for a, b in zip(cuts, ends, strict=True))]
        else:
            words += ["--pp", pp]
        if self.model.has_experts and tp > 1:
            words += self.flag(0.4, "--expert-parallel") + self.flag(0.3, "--dp-attention", 2, tp)
        if engine in VLLM:
            words += self.flag(0.05, "--cache-bytes", "1GiB", "8GiB")
        if "--context" not in words and "--lengths" not in words:
            words += self.flag(0.5, "--context", "auto")
        if self.chance(0.03):
            card = {"name": gpu, "memory": "61.5GiB", "compute_capability": self.pick([8.6, 9.0])}
            words += ["--gpu-file", self.subjects.files.put({"version": 1, "gpus": [card]})]
        return [
            *words,
            *self.flag(0.15, "--gpus", 2 * tp * pp, 3 * tp * pp),
            *self.flag(0.08, "--gpus-per-node", 2, 4),
            *self.flag(0.08, "--gpu-memory", "20GiB", "75GB"),
            *self.flag(0.4, "--suggest=false"),
            *self.flag(0.2, "--check"),
        ]

    def pasted(self) -> list[object]:
        gpu, engine = self.gpu(), self.engine()
        tp, pp = self.layout(gpu)
        line = self.vllm_line(tp, pp) if engine in VLLM else self.sglang_line(tp, pp)
        return [
            *("plan", "--gpu", f"{tp * pp}x{gpu}", *self.flag(0.6, "--engine", engine)),
            *self.flag(0.4, "--users", 4, 64),
            *line,
            *self.flag(0.3, "--port", 8000, 30000),
            *self.flag(0.2, "--trust-remote-code"),
            *self.flag(0.2, "--served-model-name", "chat"),
            *self.flag(0.1, "--api-key", "sk-example"),
            *self.flag(0.2, "--kv-cache-dtype", "auto", "fp8_e4m3", "fp8_e5m2"),
            *self.flag(0.1, "--dtype", "auto", "bfloat16", "half"),
            *self.flag(0.1, "--quantization", "fp8"),
            *self.flag(0.03, self.pick(["--enable-lora", "--enable-eplb", "--made-up"])),
        ]

    def vllm_line(self, tp: int, pp: int) -> list[object]:
        dp = 2 if tp > 1 and self.chance(0.3) else 1
        return [
            *("vllm", "serve", self.model.name),
            *(self.pick(["-tp", "--tensor-parallel-size", "--tensor_parallel_size"]), tp // dp),
            *self.flag(pp > 1, self.pick(["-pp", "--pipeline-parallel-size"]), pp),
            *self.flag(dp > 1, self.pick(["-dp", "--data-parallel-size"]), dp),
            *self.flag(0.4 * self.model.has_experts, "--enable-expert-parallel"),
            *self.flag(0.8, "--max-model-len", self.context(), self.context(), -1),
            *self.flag(0.4, "--gpu-memory-utilization", 0.7, 0.9, 0.95),
            *self.flag(0.2, "--max-num-seqs", 8, 256),
            *self.flag(0.2, "--max-num-batched-tokens", 4096, "8k"),
            *self.flag(0.2, self.pick(["--enforce-eager", "--no-enforce-eager"])),
            *self.flag(0.3, self.pick(["--enable-prefix-caching", "--no-enable-prefix-caching"])),
            *self.flag(0.05, "--limit-mm-per-prompt", '{"image": 0, "video": 0, "audio": 0}'),
            *self.flag(0.05, "--hf-overrides", '{"max_position_embeddings": 262144}'),
            *self.flag(0.05, "--kv-cache-memory-bytes", "4G"),
            *self.flag(0.05, "--swap-space", 4),
        ]

    def sglang_line(self, tp: int, pp: int) -> list[object]:
        words: list[object] = ["python3", "-m", "sglang.launch_server"]
        words += ["--model-path", self.model.name, self.pick(["--tp", "--tp-size"]), tp]
        if self.model.has_experts and tp > 1:
            words += self.flag(0.4, "--ep-size", tp)
            words += ["--dp-size", 2, "--enable-dp-attention"] if self.chance(0.4) else []
        return [
            *words,
            *self.flag(pp > 1, "--pp-size", pp),
            *self.flag(0.8, "--context-length", self.context()),
            *self.flag(0.5, "--mem-fraction-static", 0.7, 0.85),
            *self.flag(0.2, "--max-running-requests", 16, 256),
            *self.flag(0.2, "--chunked-prefill-size", 4096, 16384),
            *self.flag(0.1, "--max-total-tokens", 100_000),
            *self.flag(0.1, "--page-size", 16, 64),
            *self.flag(0.15, "--disable-radix-cache"),
            *self.flag(0.15, "--disable-cuda-graph"),
        ]

    def petals(self) -> list[object]:
        return [
            *("plan", self.petals_model().name, "--engine", "petals", "--gpu", self.gpu()),
            *self.flag(0.3, "--tp", 2, 4),
            *self.flag(0.5, "--quant", "none", "int8", "nf4"),
            *self.flag(0.3, "--cache-tokens", 4096, "32K"),
            *self.flag(0.3, "--context", 512, 2048),
            *self.flag(0.3, "--users", 2, 20),
        ]

    def search(self) -> list[object]:
        gpus = sorted({self.gpu() for _ in range(3)} - {"h100-80gb"})
        prices = ",".join(f"{gpu}={self.pick([0.5, 1, 2.5, 4])}" for gpu in gpus)
        return [
            *("search", self.model.name, *self.workload(self.engine())),
            *self.flag(0.9, "--gpu", ",".join(gpus), f"8x{self.gpu()}"),
            *self.flag(0.2, "--price", prices),
            *self.flag(0.3, "--max-gpus", 4, 16, 64),
            *self.flag(0.15, "--pp", 1, 2),
            *self.flag(0.1, "--tp", 1, 2),
            *self.flag(0.15, "--gpus-per-node", 2, 4),
            *self.flag(0.3, "--alternatives=false"),
            *self.flag(0.2, "--check"),
        ]

    def pipeline(self) -> list[object]:
        tp = math.gcd(self.pick([1, 1, 2]), self.model.heads)
        stages = min(self.pick([1, 2, 2, 3, 4]), self.model.blocks)
        gpus = ",".join(f"{tp}x{self.pick([*COMMON_GPUS, '32GiB'])}" for _ in range(stages))
        return [
            *("place", self.model.name, "--gpu", gpus, "--tp", tp, *self.workload(self.engine())),
            *self.flag(0.4, "--reorder"),
            *self.flag(0.2, "--check"),
        ]

    def fleet(self) -> list[object]:
        nodes = [
            {
                "name": f"node{index}",
                "count": self.pick([1, 1, 3]),
                "gpus": [f"{self.pick([1, 2, 4, 8])}x{gpu}" for gpu in gpus],
            }
            for index in range(self.pick([1, 2, 3]))
            for gpus in [self.random.sample(COMMON_GPUS, self.pick([1, 1, 2]))]
        ]
        models = []
        for index in range(self.pick([1, 2, 4])):
            self.model = self.pick(self.subjects.pools[0])
            entry: Json = {"name": f"model{index}", "model": self.model.name}
            entry |= {"context": self.context(), "concurrency": self.pick([1, 8, 40])}
            entry |= {"replicas": self.pick([1, 1, 2, 3]), "engine": self.engine()}
            limits: list[Json] = [{}, {}, {"pp": 2}, {"gpu": self.pick(COMMON_GPUS)}]
            models.append(entry | self.pick(limits))
        file = self.subjects.files.put({"version": 1, "nodes": nodes, "models": models})
        return ["place", "--fleet", file, *self.flag(0.2, "--check")]

    def swarm(self) -> list[object]:
        model = self.petals_model()
        servers = []
        for index in range(self.pick([0, 2, 6])):
            start, end = sorted(self.random.sample(range(model.blocks + 1), 2))
            server = {"peer_id": f"peer{index}", "start_block": start, "end_block": end}
            state = self.pick(["online", "online", "joining", "offline"])
            servers.append(server | {"throughput": self.pick([1, 10.5, 300]), "state": state})
        file = self.subjects.files.put({"version": 1, "servers": servers})
        size = self.flag(0.3, "--num-blocks", 1, 2) or ["--gpu", self.gpu()]
        return ["place", model.name, "--swarm", file, *size]

    def spill(self) -> list[object]:
        def share(*shares: float) -> str:
            return f"{math.ceil(self.pick(shares) * self.model.weight_bytes / 2**20) + 1}MiB"

        return [
            *("place", self.model.name, "--host-memory", share(0.2, 0.5, 3)),
            *self.flag(0.9, "--gpu", self.gpu(), f"2x{self.gpu()}", share(0.6)),
            *self.flag(0.6, "--disk", share(0.1, 3, 3)),
            *self.flag(0.7, "--context", self.context()),
            *self.flag(0.3, "--concurrency", 2, 8),
            *self.flag(0.2, "--quant", "int8", "nf4"),
            *self.flag(0.2, "--dtype", "float16", "float32"),
        ]

    def calibrate(self) -> list[object]:
        """A log whose figures are near those of an H100, or now and then a measurement."""
        self.model = self.pick([m for m in self.subjects.pools[0] if m.weight_bytes < 130 * GIB])
        if self.chance(0.1):
            result = {"quant": "nf4", "estimated_bytes": 10**8, "measured_bytes": 101 * 10**6}
            file = self.subjects.files.put({"device": "cuda", "results": [result]})
            return ["calibrate", self.model.name, file]
        tp = 2 if self.model.weight_bytes > 60 * GIB else self.pick([1, 1, 2])
        weights = self.model.weight_bytes / GIB / tp * 1.005
        log = f"""non-default args: {{'gpu_memory_utilization': 0.95, 'tensor_parallel_size': {tp}}}
Initializing a V1 LLM engine (v0.{self.pick(range(15, 36))}.0) with config: \
model='/models/{self.model.name}', max_seq_len={self.context()}, enforce_eager={self.chance(0.2)}
Model loading took {weights:.2f} GiB memory
Available KV cache memory: {73 - weights - self.random.uniform(0, 3):.2f} GiB
"""
        log += self.pick(["", "Graph capturing finished in 4 secs, took 0.61 GiB\n"])
        log += self.pick(["", "torch peak memory increase: 1.75GiB\n"])
        return ["calibrate", self.model.name, self.subjects.files.put(log), "--gpu", "h100"]

    def profiled(self) -> list[object]:
        overheads: Json = {"engine": self.pick(VLLM[1:]), "gpu": "h100-80gb", "gpu_bytes": 79 * GIB}
        for term in ("activation_bytes", "runtime_bytes", "graph_bytes"):
            overheads[term] = self.random.randrange(-GIB, GIB)
        profile: Json = {"version": 1, "weight_scale": {"none": 1.02}, "overheads": overheads}
        profile |= {"model_type": self.model.model_type, "parameters": self.model.parameters}
        tp, pp = self.layout("h100")
        words = ["plan", self.model.name, "--gpu", "h100", "--tp", tp, "--pp", pp]
        return [*words, "--profile", self.subjects.files.put(profile), *self.workload("vllm")]

    def listing(self) -> list[object]:
        return ["list", *self.pick([[], ["presets"], ["families"], ["gpus"], ["engines"]])]
