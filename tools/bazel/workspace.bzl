"""The repositories that blockfit needs. Its own WORKSPACE and those of its users call this."""

load("//tools/python:repository.bzl", "nanobind_repository")
load(":cuda_toolkit.bzl", "cuda_toolkit")

def _environment_impl(ctx):
    prefix = ctx.os.environ.get("BLOCKFIT_ENV")
    if not prefix:
        fail("run Bazel through blockfit's ./bazelw, which installs the compiler and libraries")
    ctx.symlink(prefix + "/bin", "bin")
    ctx.symlink(Label("//tools/bazel:conda.BUILD"), "BUILD.bazel")
    ctx.file("prefix.bzl", "PREFIX = %r\n" % prefix)

_environment = repository_rule(implementation = _environment_impl, environ = ["BLOCKFIT_ENV"])

def _rules_cc_impl(ctx):
    ctx.symlink(ctx.path(Label("//tools/bazel:BUILD.bazel")).dirname.get_child("offline/rules_cc/cc"), "cc")

_rules_cc = repository_rule(implementation = _rules_cc_impl)

# buildifier: disable=unnamed-macro
def blockfit_dependencies():
    """Declares @conda, the libraries of environment.yml, and @cuda_toolkit. Nothing is downloaded."""
    _rules_cc(name = "rules_cc")
    _environment(name = "conda")
    cuda_toolkit(name = "cuda_toolkit")
    nanobind_repository(name = "nanobind")
