"""Rules that turn built files into a relocatable prefix."""

load(":python.bzl", "python_program")

def _prefix_manifest_impl(ctx):
    sources = {}
    for target, destination in ctx.attr.files.items():
        for file in target.files.to_list():
            path = destination + file.basename if destination.endswith("/") else destination
            if path in sources:
                fail("%s and %s would both be installed as %s" % (sources[path], file.short_path, path))
            sources[path] = file.short_path
    manifest = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(manifest, json.encode(sources))
    return [DefaultInfo(files = depset([manifest]), runfiles = ctx.runfiles(ctx.files.files))]

prefix_manifest = rule(
    doc = "A JSON map from each path in a prefix to the runfile that goes there.",
    implementation = _prefix_manifest_impl,
    attrs = {
        "files": attr.label_keyed_string_dict(
            doc = "Each target's path in the prefix, or its folder if the path ends in a slash.",
            allow_files = True,
        ),
    },
)

def installer(name, files, **kwargs):
    """Defines `bazel run :NAME -- PREFIX`, which installs files with the libraries that they need.

    Args:
      name: The program. `NAME_manifest` is what to pass before PREFIX outside `bazel run`.
      files: As for `prefix_manifest`.
      **kwargs: Common attributes.
    """
    manifest = name + "_manifest"
    prefix_manifest(name = manifest, files = files, **kwargs)
    python_program(
        name = name,
        module = "tools.install.install",
        args = ["$(rootpath :%s)" % manifest],
        data = [manifest, Label("//tools/install")],
        **kwargs
    )
