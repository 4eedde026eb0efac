"""Files of the first release still open, and give the answers that it gave.

For each command, answers.json has the keys that the release printed and some of its figures.
"""

import json
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path("blockfit").resolve()
HERE = Path(__file__).parent


def flatten(value, path=""):
    """Maps each path, such as "ranks.weight_bytes", to all the plain values found there."""
    found = {path: []}
    if isinstance(value, dict):
        children = [(f"{path}.{key}".lstrip("."), item) for key, item in value.items()]
    elif isinstance(value, list):
        children = [(path, item) for item in value]
    else:
        return {path: [value]}
    for child_path, child in children:
        for key, values in flatten(child, child_path).items():
            found.setdefault(key, []).extend(values)
    return found


class ReleasedFilesTest(unittest.TestCase):
    def setUp(self):
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.data = shutil.copytree(HERE / "data", scratch / "data")

    def ask(self, line):
        command = [PROGRAM, *line.split(), "--format=json"]
        done = subprocess.run(command, cwd=self.data, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return flatten(json.loads(done.stdout))

    def test_answers(self):
        for line, released in json.loads((HERE / "answers.json").read_text()).items():
            with self.subTest(line):
                answer = self.ask(line)
                self.assertEqual(set(released["keys"].split()) - answer.keys(), set())
                figures = released["figures"]
                self.assertEqual({path: answer[path] for path in figures}, figures)

    def test_force_replaces_what_the_release_wrote_with_the_same_tensors(self):
        self.ask("quantize model nf4 --max-shard-size 12KB --force")
        self.ask("offload model offload --device-map device_map.json --force")

        def contents(file):
            data = file.read_bytes()
            header = 8 + int.from_bytes(data[:8], "little") if file.suffix == ".safetensors" else 0
            return data[header:]

        for released in [*HERE.glob("data/nf4/*.safetensors"), *HERE.glob("data/offload/*.dat")]:
            written = self.data / released.relative_to(HERE / "data")
            self.assertEqual(contents(written), contents(released), released.name)

    def test_force_keeps_a_file_that_was_added_to_the_releases_output(self):
        (self.data / "nf4/README.md").write_text("My model card")
        with self.assertRaisesRegex(AssertionError, "holds README.md"):
            self.ask("quantize model nf4 --force")
