"""Rules for the Python package."""

load("@nanobind//:abi.bzl", "WHEEL_ABI")
load("//tools/bazel:rules.bzl", "blockfit_binary")
load("//tools/install:defs.bzl", "prefix_manifest")
load("//tools/install:python.bzl", "python_program")

def python_extension(name, deps = [], **kwargs):
    """A nanobind module NAME, such as "_core.so", for the package's _native folder."""
    script = Label("//tools/python:exports.map")
    blockfit_binary(
        name = name,
        linkshared = True,
        prelude = None,
        copts = ["-fno-strict-aliasing", "-Os"],
        # The process may have loaded an older C++ library first, as PyTorch does.
        linkopts = ["-l:libstdc++.a", "-Wl,--version-script=$(location %s)" % script],
        additional_linker_inputs = [script],
        deps = deps + [Label("//tools/python:raise"), "@nanobind"],
        **kwargs
    )

def wheel(name, files, **kwargs):
    """Defines `bazel run :NAME -- FOLDER`, which writes a wheel.

    Args:
      name: The program.
      files: As for `prefix_manifest`, relative to the package's folder.
      **kwargs: Common attributes.
    """
    manifest = name + "_manifest"
    prefix_manifest(name = manifest, files = files, **kwargs)
    version = Label("//tools/install:version")
    python_program(
        name = name,
        module = "tools.python.build_wheel",
        args = [
            "--manifest=$(rootpath :%s)" % manifest,
            "--version-file=$(rootpath %s)" % version,
            "--abi=" + WHEEL_ABI,
        ],
        data = [manifest, version, "LICENSE", "pyproject.toml", Label("//tools/python:build_wheel")],
        **kwargs
    )
