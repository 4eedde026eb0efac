"""Runs the commands and the Python that README.md shows, and compares the output that it shows."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tools.install.prefix import write_prefix

PROGRAM = Path("blockfit").resolve()
README = Path("README.md").read_text(encoding="utf-8")
COMMAND = re.compile(r"^(?:\$ )?(?:blockfit|\./bazelw run //:blockfit --) (.*)\n", re.MULTILINE)


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


def pattern_of(shown):
    """A line of three dots stands for any lines. A column's width may follow a timing in it."""
    parts = (" +".join(map(re.escape, re.split(" +", part))) for part in shown.split("...\n"))
    return "(?:.*\n)*".join(parts)


class ReadmeTest(unittest.TestCase):
    def output_of(self, arguments):
        words = shlex.split(arguments.partition(" > ")[0], comments=True)
        # The README's `measure` is that of a machine without a GPU.
        done = subprocess.run(
            [PROGRAM, *words], env={"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 0, f"{arguments}: {done.stderr}")
        return done.stdout

    def test_every_command_answers(self):
        commands = COMMAND.findall("".join(blocks("sh")))
        self.assertTrue(commands)
        for arguments in commands:
            self.assertTrue(self.output_of(arguments))

    def test_the_output_shown_is_the_real_one(self):
        _, *parts = COMMAND.split("".join(blocks("console")))
        self.assertTrue(parts)
        for arguments, shown in zip(parts[::2], parts[1::2], strict=True):
            self.assertRegex(self.output_of(arguments), rf"\A{pattern_of(shown)}\Z")

    def test_the_python_runs(self):
        self.assertTrue(blocks("python"))
        with tempfile.TemporaryDirectory() as site:
            write_prefix(Path("wheel_manifest.json"), Path(site, "blockfit"))
            for code in blocks("python"):
                variables = {**os.environ, "PYTHONPATH": site}
                subprocess.run([sys.executable, "-c", code], cwd=site, env=variables, check=True)
