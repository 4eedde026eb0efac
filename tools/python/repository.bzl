"""The repository with nanobind and the headers of the Python that extensions are built for."""

_BUILD = """
cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    # As nanobind's own CMake file asks.
    copts = ["-fno-strict-aliasing", "-fvisibility=hidden", "-ffunction-sections", "-w"],
    defines = {defines},
    includes = ["nanobind/ext/robin_map/include", "nanobind/include", "python"],
    textual_hdrs = glob(["nanobind/**/*.h", "nanobind/**/*.cpp", "python/**/*.h"]),
    visibility = ["//visibility:public"],
)
"""

def _ask(ctx, python, expression):
    result = ctx.execute([python, "-I", "-c", "import sys, sysconfig; print(%s)" % expression])
    if result.return_code:
        fail("%s does not run: %s" % (python, result.stderr))
    return result.stdout.strip()

def _nanobind_repository_impl(ctx):
    own_python = ctx.getenv("BLOCKFIT_ENV") + "/bin/python"
    other_python = ctx.getenv("BLOCKFIT_PYTHON")
    python = other_python or own_python
    headers = _ask(ctx, python, "sysconfig.get_path('include')")
    if not ctx.path(headers + "/Python.h").exists:
        fail("%s has no Python.h in %s; install its development package" % (python, headers))
    folder = ctx.path(headers)
    for entry in folder.readdir():
        ctx.symlink(entry, "python/" + entry.basename)

    # Debian's pyconfig.h only includes the real one, from a folder named after the architecture.
    multiarch = "x86_64-linux-gnu/" + folder.basename
    if folder.dirname.get_child(multiarch).exists:
        ctx.symlink(folder.dirname.get_child(multiarch), "python/" + multiarch)
    ctx.symlink(_ask(ctx, own_python, "sysconfig.get_path('purelib')") + "/nanobind", "nanobind")

    # From 3.12 on, one build for the stable ABI serves every version.
    defines = [] if other_python else ["Py_LIMITED_API=0x030C0000"]
    ctx.file("BUILD.bazel", _BUILD.format(defines = defines + ["NB_DOMAIN=blockfit"]))
    tag = "'cp{0}{1}-cp{0}{1}{2}'.format(*sys.version_info[:2], sys.abiflags)"
    ctx.file("abi.bzl", "WHEEL_ABI = %r\n" % (_ask(ctx, python, tag) if other_python else "cp312-abi3"))

nanobind_repository = repository_rule(
    doc = "Builds for Python 3.12 and later, or for the interpreter that BLOCKFIT_PYTHON names.",
    implementation = _nanobind_repository_impl,
)
