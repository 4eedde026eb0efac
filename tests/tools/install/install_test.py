"""Uses an installed prefix and an installed wheel from outside the checkout, as users do."""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tests.support.serving import serving

TOOLS = Path(sys.base_prefix, "bin")
COMPILER = TOOLS / "x86_64-conda-linux-gnu-gcc"
MODEL = "llama-3.1-70b"
REQUEST = {"gpu": "h100", "gpus": 4, "context": 8192, "concurrency": 20}
FLAGS = [word for key, value in REQUEST.items() for word in (f"--{key}", str(value))]


def run(*command, cwd=None, **variables):
    """Runs a command with nothing of Bazel's in its environment."""
    environment = {"PATH": "/usr/bin:/bin", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        raise AssertionError(
            f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done


def plan_over_http(program):
    with serving(program) as fetch:
        return fetch("/v1/plan", {"model": MODEL, **REQUEST})


class InstallTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        install = [sys.executable, "-B", "-m", "tools.install.install", "install_manifest.json"]
        run(*install, "first place é", BUILD_WORKING_DIRECTORY=cls.folder)
        cls.prefix = (cls.folder / "first place é").rename(cls.folder / "moved")
        cls.example = shutil.copytree("tools/examples/c", cls.folder / "example")
        printed = run(cls.prefix / "bin/blockfit", "plan", MODEL, *FLAGS, "--format", "json")
        cls.expected = json.loads(printed.stdout)

    def check_example(self, program):
        done = run(program, MODEL, json.dumps(REQUEST))
        self.assertEqual(json.loads(done.stdout), self.expected)
        self.assertIn(f"admitted {self.expected['users']} requests", done.stderr)

    def test_needs_nothing_from_the_build_environment(self):
        programs = [*self.prefix.glob("bin/*"), *self.prefix.glob("lib/*.so.*")]
        programs += [*self.prefix.glob("lib/libblockfit_*"), self.prefix / "lib/blockfit-serve"]
        for program in programs:
            libraries = run("ldd", program).stdout
            self.assertNotIn(sys.base_prefix, libraries, program)
            if "cuda" not in program.name:  # cuBLAS is the machine's to provide.
                self.assertNotIn("not found", libraries, program)

    def test_library_exports_only_the_functions_of_its_header(self):
        nm = TOOLS / "x86_64-conda-linux-gnu-nm"
        listed = run(
            nm, "-Dj", "--defined-only", self.prefix / "lib/libblockfit.so.1"
        ).stdout.split()
        header = (self.prefix / "include/blockfit.h").read_text()
        declared = {word.split("(")[0] for word in header.split() if "(" in word}
        functions = {f"{name}@@BLOCKFIT_1" for name in declared if name.startswith("blockfit_")}
        self.assertEqual(set(listed) - {"BLOCKFIT_1"}, functions)

    def test_c_with_pkg_config_agrees_with_the_command_line(self):
        folder = self.prefix / "lib/pkgconfig"
        flags = run(TOOLS / "pkg-config", "--cflags", "--libs", "blockfit", PKG_CONFIG_PATH=folder)
        strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        run(
            COMPILER,
            *strict,
            "admit.c",
            "-o",
            "admit",
            *shlex.split(flags.stdout),
            cwd=self.example,
        )
        self.check_example(self.example / "admit")

    def test_c_with_cmake_agrees_with_the_command_line(self):
        build = self.folder / "build"
        settings = [f"-DCMAKE_PREFIX_PATH={self.prefix}", f"-DCMAKE_MAKE_PROGRAM={TOOLS / 'ninja'}"]
        run(TOOLS / "cmake", "-S", self.example, "-B", build, "-GNinja", *settings, CC=COMPILER)
        run(TOOLS / "cmake", "--build", build)
        self.check_example(build / "admit")

    def test_cpp_agrees_with_the_command_line(self):
        flags = ["--gpu", "h100", "--context", "8192", "--format", "json"]
        plan = json.loads(run(self.prefix / "bin/blockfit", "plan", "llama-3.1-8b", *flags).stdout)
        expected = f"planned {plan['users']} users, admitted {plan['users']}\n"
        self.assertEqual(run("tools/examples/bazel/admit").stdout, expected)

    def test_http_agrees_with_the_command_line(self):
        self.assertEqual(plan_over_http(self.prefix / "bin/blockfit"), self.expected)

    def test_python_from_the_wheel_agrees_with_the_command_line(self):
        inputs = ["--manifest=wheel_manifest.json", "--version-file=tools/install/VERSION"]
        build = [
            sys.executable,
            "-B",
            "-m",
            "tools.python.build_wheel",
            *inputs,
            "--abi=cp312-abi3",
        ]
        wheel = run(*build, self.folder).stdout.strip()
        venv = self.folder / "venv"
        run(sys.executable, "-m", "venv", "--without-pip", venv)
        run(sys.executable, "-m", "pip", "--python", venv, "install", "--no-index", wheel)

        plan = f"blockfit.plan({MODEL!r}, **{REQUEST})"
        code = f"import blockfit, json; print(json.dumps({plan}.to_dict()))"
        self.assertEqual(
            json.loads(run(venv / "bin/python", "-I", "-c", code).stdout), self.expected
        )
        self.assertEqual(plan_over_http(venv / "bin/blockfit"), self.expected)
