"""A GPU on paper: PyTorch describes it, and its tensors have shapes but no values."""

import importlib
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import torch

META = torch.device("meta")
SHARED_MEMORY = 232_448


@dataclass(frozen=True)
class Card:
    name: str
    capability: int
    total_gib: float
    multiprocessors: int


# By blockfit's names. Engines choose kernels by capability, and batch limits by name and memory.
CARDS = {
    "a100-80gb": Card("NVIDIA A100-SXM4-80GB", 80, 79.25, 108),
    "l40s": Card("NVIDIA L40S", 89, 44.39, 142),
    "h100-80gb": Card("NVIDIA H100 80GB HBM3", 90, 79.19, 132),
    "b200": Card("NVIDIA B200", 100, 178.35, 148),
}


def returning(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


class Absent(ModuleType):
    """A native library. Anything can be imported from it, and none of it computes."""

    __version__ = "99.0.0"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, self.invent(name))
        return vars(self)[name]

    def invent(self, name: str) -> Any:
        if name.endswith(("_size", "_bytes")):
            return returning(0)  # A kernel's workspace is not among the weights.
        if name == "get_mk_alignment_for_contiguous_layout":
            return returning(128)
        if name == "transform_sf_into_required_layout":
            return lambda sf, *_, **__: sf
        return MagicMock(name=f"{self.__name__}.{name}")


class AbsentFinder(MetaPathFinder, Loader):
    def __init__(self, packages: Sequence[str]) -> None:
        self.prefixes = tuple(f"{package}." for package in packages)

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        absent = f"{name}.".startswith(self.prefixes)
        return ModuleSpec(name, self, is_package=True) if absent else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Absent(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


class Operators(Absent):
    """A namespace of `torch.ops`. Only what loading a model calls has a result."""

    capability = 0

    def invent(self, name: str) -> Any:
        result: Any = NotImplementedError(f"the native operator {name}")
        if "support" in name:
            newer = "block" in name or "group" in name
            result = returning(self.capability >= (100 if "fp4" in name else 90 if newer else 89))
        elif name.endswith(("_repack", "_prepack_B", "_fp8_quant")):
            result = lambda weight, *_, **__: torch.empty_like(weight)  # noqa: E731
        return MagicMock(name=name, side_effect=result)


def is_device(value: Any, kind: str) -> bool:
    return isinstance(value, str | torch.device) and str(value).startswith(kind)


def ones_like(tensor: torch.Tensor) -> torch.Tensor:
    return torch.ones(tensor.shape, dtype=tensor.dtype, device="cpu")


# What reading a paper tensor gives. Every value is taken to be 1, which suits scales.
READS: dict[str, Callable[[Any], Any]] = {
    "__bool__": lambda tensor: getattr(tensor, "outcome", False),
    "__float__": returning(1.0),
    "__int__": returning(1),
    "allclose": returning(True),
    "copy_": lambda tensor: tensor,
    "equal": returning(True),
    "item": lambda tensor: 1.0 if tensor.is_floating_point() else 1,
    "tolist": lambda tensor: ones_like(tensor).tolist(),
    "unique": lambda tensor: tensor.flatten()[:1],
}
COMPARISONS = ("eq", "ge", "gt", "le", "lt", "ne")
LARGEST_COPY = 2**24


class OnPaper(torch.overrides.TorchFunctionMode):
    """Within this mode, whatever is meant for the GPU goes to the meta device."""

    def __torch_function__(
        self, function: Any, _: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        options = {key: value for key, value in (kwargs or {}).items() if key != "pin_memory"}
        if type(options.get("device")) is int or is_device(options.get("device"), "cuda"):
            options["device"] = META
        if not args or not isinstance(tensor := args[0], torch.Tensor):
            return function(*args, **options)
        if name == "to":
            args = [META if is_device(value, "cuda") else value for value in args]
        if name in ("cuda", "pin_memory"):
            return tensor.to(META) if name == "cuda" else tensor
        if name == "copy_" and getattr(args[1], "is_meta", False):
            return tensor
        if tensor.is_meta:
            if name in READS:
                return READS[name](tensor)
            targets = (*args[1:], options.get("device")) if name == "to" else (name,)
            if any(is_device(to, "cpu") for to in targets) and tensor.numel() < LARGEST_COPY:
                return ones_like(tensor)
        result = function(*args, **options)
        if tensor.is_meta and name.strip("_") in COMPARISONS and tensor.numel() == 1:
            other = args[1] if isinstance(args[1], int | float) else 1
            result.outcome = getattr(operator, name.strip("_"))(1, other)
        return result


class Stream:
    """A CUDA stream or event, on which nothing ever waits."""

    cuda_stream = 0
    priority_range = staticmethod(returning((0, -1)))

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return returning(None)


def describe_to_torch(card: Card) -> None:
    major, minor = divmod(card.capability, 10)
    properties = SimpleNamespace(
        name=card.name,
        major=major,
        minor=minor,
        total_memory=int(card.total_gib * 2**30),
        multi_processor_count=card.multiprocessors,
        is_integrated=False,
        warp_size=32,
        L2_cache_size=50 * 2**20,
        max_threads_per_multi_processor=2048,
        shared_memory_per_block_optin=SHARED_MEMORY,
    )
    answers = {
        "current_device": 0,
        "current_stream": Stream(),
        "get_device_capability": (major, minor),
        "get_device_name": card.name,
        "get_device_properties": properties,
        "set_stream": None,
        "synchronize": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, returning(answer))
    for name, answer in {
        "current_device_index": 0,
        "empty_cache": None,
        "synchronize": None,
    }.items():
        setattr(torch.accelerator, name, returning(answer))
    torch.cuda.Stream = torch.cuda.Event = Stream


def describe_to_triton(card: Card) -> None:
    triton = importlib.import_module("triton")
    target = importlib.import_module("triton.backends.compiler").GPUTarget
    driver = MagicMock(get_current_target=returning(target("cuda", card.capability, 32)))
    driver.utils.get_device_properties = returning(
        {"max_shared_mem": SHARED_MEMORY, "multiprocessor_count": card.multiprocessors}
    )
    triton.runtime.driver.set_active(driver)
    triton.backends.backends["nvidia"].driver.is_active = staticmethod(returning(True))
    for launcher in (triton.runtime.JITFunction, triton.runtime.Autotuner):
        launcher.run = returning(None)


def replace_operators(card: Card, namespaces: Sequence[str]) -> None:
    """An engine registers a shape function for most native operators, which then stands for it."""
    Operators.capability = card.capability
    for namespace in namespaces:
        setattr(torch.ops, namespace, Operators(namespace))
    register = torch.library.register_fake

    def register_shapes(name: Any, *args: Any, **kwargs: Any) -> Any:
        namespace, _, operation = name.partition("::") if isinstance(name, str) else ("", "", "")
        if not (namespace.startswith("_") and namespace.endswith("C")):
            return register(name, *args, **kwargs)

        def use(shapes: Callable[..., Any]) -> Callable[..., Any]:
            if namespace in namespaces:
                getattr(getattr(torch.ops, namespace), operation).side_effect = shapes
            return shapes

        return use

    torch.library.register_fake = register_shapes


def install(card: Card, native_packages: Sequence[str], operator_namespaces: Sequence[str]) -> None:
    """A process can have only one card, since engines remember what they learn of it."""
    # These probe the machine as they load, and must find it as it is.
    for module in (
        "torch._dynamo",
        "torch._inductor.config",
        "transformers.processing_utils",
        "xgrammar",
    ):
        importlib.import_module(module)
    torch._dynamo.config.disable = True
    sys.meta_path.insert(0, AbsentFinder(native_packages))
    describe_to_torch(card)
    replace_operators(card, operator_namespaces)
    describe_to_triton(card)
