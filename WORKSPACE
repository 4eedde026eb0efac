workspace(name = "blockfit")

load("//tools/bazel:workspace.bzl", "blockfit_dependencies")

blockfit_dependencies()
