"""Compiles data files into the program."""

load(":rules.bzl", "blockfit_library")

_HEADER = """#pragma once

#include <span>

#include "quant/base/embedded_file.h"

namespace blockfit {{

// Sorted by name.
std::span<const EmbeddedFile> {function}();

}}  // namespace blockfit
"""

_SOURCE = r"""set -eu
out=$1 header=$2 function=$3
shift 3
{
  printf '#include "%s"\nnamespace blockfit {\n' "$header"
  printf 'std::span<const EmbeddedFile> %s() {\nstatic constexpr EmbeddedFile kFiles[] = {\n' "$function"
  while [ $# -gt 0 ]; do
    printf '{"%s", R"embedded(' "$1"
    cat "$2"
    printf ')embedded"},\n'
    shift 2
  done
  printf '};\nreturn kFiles;\n}\n}\n'
} >"$out"
"""

def _stem(file):
    return file.basename.rpartition(".")[0] or file.basename

def _embedded_sources_impl(ctx):
    ctx.actions.write(ctx.outputs.header, _HEADER.format(function = ctx.attr.function))
    arguments = [ctx.outputs.source.path, ctx.label.package + "/" + ctx.outputs.header.basename, ctx.attr.function]
    for file in sorted(ctx.files.srcs, key = _stem):
        arguments += [_stem(file), file.path]
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [ctx.outputs.source],
        command = _SOURCE,
        arguments = arguments,
        mnemonic = "EmbedFiles",
        use_default_shell_env = True,
    )

_embedded_sources = rule(
    implementation = _embedded_sources_impl,
    attrs = {
        "function": attr.string(mandatory = True),
        "header": attr.output(mandatory = True),
        "source": attr.output(mandatory = True),
        "srcs": attr.label_list(allow_files = True, mandatory = True),
    },
)

def embed_files(name, function, srcs, **kwargs):
    """A library whose header NAME.h declares `std::span<const EmbeddedFile> FUNCTION()`.

    Args:
      name: The target's name, and the header's.
      function: The name of the C++ function.
      srcs: Text files. Each is known by its base name, without the extension.
      **kwargs: Passed to the library.
    """
    _embedded_sources(name = name + "_sources", function = function, srcs = srcs, header = name + ".h", source = name + ".cc")
    blockfit_library(
        name = name,
        srcs = [name + ".cc"],
        hdrs = [name + ".h"],
        prelude = None,
        deps = [Label("//quant/base:embedded_file")],
        **kwargs
    )
