"""Runs Python modules with the environment's interpreter, so that the machine needs none."""

_PYTHON = "@conda//:bin/python3"

def python_program(name, module, args = [], **kwargs):
    """`python -m MODULE ARGS` in the runfiles folder. The module's sources go in `data`."""
    native.sh_binary(name = name, srcs = [_PYTHON], args = ["-B", "-m", module] + args, **kwargs)

def python_test(name, src, data = [], **kwargs):
    """Runs the unittest cases of `src`, in the runfiles folder."""
    native.sh_test(
        name = name,
        srcs = [_PYTHON],
        args = ["-B", "-m", "unittest", "--verbose", "$(rootpath %s)" % src],
        data = [src] + data,
        **kwargs
    )
