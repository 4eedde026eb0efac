"""What the commands that write leave on disk, when they are refused or interrupted."""

import json
import math
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

PROGRAM = Path("blockfit").resolve()
LOG = "Initializing a V1 LLM engine (v0.19.0)\nAvailable KV cache memory: 53.00 GiB\n"


def write_sparse_llama(folder, width=2048, layers=50):
    """A checkpoint of zeros that takes no disk space."""
    shapes = {"model.embed_tokens.weight": [8, width], "model.norm.weight": [width]}
    for layer in range(layers):
        for name in ("input", "post_attention"):
            shapes[f"model.layers.{layer}.{name}_layernorm.weight"] = [width]
        for name in [*(f"self_attn.{part}" for part in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]:
            shapes[f"model.layers.{layer}.{name}_proj.weight"] = [width, width]
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text)
    os.truncate(folder / "model.safetensors", 8 + len(text) + end)
    config = {"model_type": "llama", "vocab_size": 8, "tie_word_embeddings": True}
    config |= {"hidden_size": width, "intermediate_size": width, "num_hidden_layers": layers}
    (folder / "config.json").write_text(json.dumps(config))


class WritersTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start_quantizing(self, hangup=signal.SIG_DFL):
        def set_signals():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.signal(signal.SIGHUP, hangup)

        command = [PROGRAM, "quantize", "model", "out"]
        run = subprocess.Popen(command, cwd=self.folder, preexec_fn=set_signals)
        self.addCleanup(run.kill)
        while not any(self.folder.glob(".out.partial/*")):
            self.assertIsNone(run.poll())
            time.sleep(0.002)
        return run

    def test_a_signal_ends_the_run_and_leaves_no_draft(self):
        write_sparse_llama(self.folder / "model")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            run = self.start_quantizing()
            run.send_signal(number)
            self.assertEqual(run.wait(), -number)
            self.assertEqual([path.name for path in self.folder.iterdir()], ["model"])

    def test_an_ignored_hangup_stays_ignored_as_under_nohup(self):
        write_sparse_llama(self.folder / "model")
        run = self.start_quantizing(hangup=signal.SIG_IGN)
        status = Path(f"/proc/{run.pid}/status").read_text()
        ignored = int(status.partition("SigIgn:")[2].split()[0], 16)
        run.terminate()
        run.wait()
        self.assertTrue(ignored >> (signal.SIGHUP - 1) & 1)

    def calibrate(self, *flags):
        command = [PROGRAM, "calibrate", "llama-3.1-8b", "log", "--gpu=h100", *flags]
        return subprocess.run(command, cwd=self.folder, capture_output=True).returncode

    def test_calibrate_replaces_only_a_profile(self):
        log = self.folder / "log"
        log.write_text(LOG)
        (self.folder / "soft").symlink_to(log)
        (self.folder / "hard").hardlink_to(log)
        (self.folder / "other.json").write_text('{"version": 1}')
        os.mkfifo(self.folder / "pipe")
        for name in ("log", "./soft", "hard", "other.json", "pipe", "."):
            self.assertEqual(self.calibrate("-o", name, "--force"), 2, name)
        self.assertEqual((self.folder / "hard").read_text(), LOG)
        self.assertEqual(log.read_text(), LOG)
        self.assertTrue((self.folder / "pipe").is_fifo())

        self.assertEqual(self.calibrate("-o", "profile.json"), 0)
        self.assertEqual(self.calibrate("-o", "profile.json"), 2)
        self.assertEqual(self.calibrate("-o", "profile.json", "--force"), 0)
