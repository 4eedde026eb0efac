"""The program under a cap of 1 GiB. tools/workshop/bench/limits times the same inputs."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from tools.workshop.bench.limits.inputs import GROWTHS, MIB, REFUSALS, padded_config

PROGRAM = Path("blockfit").absolute()


def run(write, *size, cap=1024 * MIB):
    capped = f'ulimit -v {cap // 1024} && exec "$0" "$@"'
    with tempfile.TemporaryDirectory() as folder:
        command = ["sh", "-c", capped, PROGRAM, *write(Path(folder), *size)]
        return subprocess.run(command, capture_output=True, text=True, check=False)


class LimitsTest(unittest.TestCase):
    def test_input_past_a_limit_is_refused_with_its_value(self):
        for what, named, write in REFUSALS:
            with self.subTest(what):
                done = run(write)
                self.assertEqual((done.returncode, done.stdout), (2, ""), done.stderr)
                self.assertRegex(done.stderr, rf"(limit (of|is)|at most) {named}")

    def test_ten_times_the_usual_input_is_answered(self):
        for what, usual, write in GROWTHS:
            with self.subTest(what):
                done = run(write, 10 * usual)
                self.assertEqual(done.returncode, 0, done.stderr)

    def test_running_out_of_memory_is_reported(self):
        done = run(padded_config, 15 * MIB, cap=100 * MIB)
        self.assertEqual((done.returncode, done.stderr), (3, "blockfit: out of memory\n"))
