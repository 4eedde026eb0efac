"""The `blockfit` program as a shell sees it: its streams, exit statuses and completion."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path("blockfit").resolve()
CONFIG = {
    "model_type": "gpt2",
    "n_embd": 768,
    "n_layer": 12,
    "n_head": 12,
    "n_positions": 1024,
    "vocab_size": 50257,
}
GPT2_PARAMETERS = 124_439_808  # As transformers counts them.


def run(*words, text=None, stdout=subprocess.PIPE, **variables):
    return subprocess.run(
        [PROGRAM, *words],
        input=text,
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=variables,
        encoding="utf-8",
    )


class CommandTest(unittest.TestCase):
    def assert_fails(self, done, status, cause):
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertFalse(done.stdout)
        self.assertIn(cause, done.stderr)

    def test_json_is_alone_on_standard_output(self):
        done = run("size", "-", "--format", "JSON", text=json.dumps(CONFIG))
        self.assertEqual(json.loads(done.stdout)["parameters"], GPT2_PARAMETERS)

    def test_a_pipe_gets_no_colour(self):
        done = run("plan", "llama-3.1-8b", "--gpu", "h100", TERM="xterm-256color")
        self.assertTrue(done.stdout.startswith("Fits"))
        self.assertNotIn("\x1b", done.stdout)

    def test_check_gates_on_the_verdict_and_still_prints_the_report(self):
        self.assertEqual(run("plan", "llama-3.1-8b", "--gpu", "h100", "--check").returncode, 0)
        self.assertEqual(run("plan", "llama-3.1-70b", "--gpu", "h100").returncode, 0)
        done = run("plan", "llama-3.1-70b", "--gpu", "h100", "--check")
        self.assertEqual(done.returncode, 1)
        self.assertTrue(done.stdout.startswith("Does not fit"))
        self.assertIn("check failed", done.stderr)

    def test_a_whole_serve_line_can_be_pasted(self):
        for line, program in [
            ("vllm serve llama-3.1-8b --max-model-len 4096", "vllm serve"),
            ("/venv/bin/python3.12 -m sglang.launch_server --model-path llama-3.1-8b", "sglang"),
        ]:
            done = run("plan", "--gpu", "h100", *line.split(), "--format=json")
            self.assertIn(program, json.loads(done.stdout)["launch_line"])

    def test_a_pasted_line_is_not_given_parallelism_that_it_lacks(self):
        line = ["vllm", "serve", "llama-3.1-70b", "--max-model-len", "8192"]
        self.assert_fails(run("plan", "--gpu", "4xh100", "--check", *line), 2, "runs on 1 GPU")
        self.assertEqual(run("plan", "--gpu", "4xh100", "--check", *line, "-tp", "4").returncode, 0)
        self.assert_fails(run("plan", "--gpu", "h100", "VLLM_USE_V1=0", *line), 2, "VLLM_USE_V1")

    def test_bad_input_exits_with_2(self):
        self.assert_fails(run(), 2, "usage")
        self.assert_fails(run("plna"), 2, "did you mean 'plan'?")
        self.assert_fails(run("size", "absent/config.json"), 2, "absent/config.json")
        self.assert_fails(run("size", "gpt2", "--format", "yaml"), 2, "yaml")
        self.assert_fails(run("size", "-", text=json.dumps({**CONFIG, "n_embd": 0})), 2, "n_embd")

    def test_a_missing_device_or_a_full_disk_exits_with_3(self):
        done = run("measure", "gpt2", "--device", "cuda", CUDA_VISIBLE_DEVICES="")
        self.assertEqual(done.returncode, 3, done.stderr)
        with Path("/dev/full").open("w") as full:
            self.assert_fails(run("size", "gpt2", stdout=full), 3, "No space left")

    def test_neither_the_locale_nor_the_path_changes_the_answer(self):
        with tempfile.TemporaryDirectory(suffix=" modèles") as folder:
            text = json.dumps(CONFIG, indent=1).replace("\n", "\r\n")
            Path(folder, "config.json").write_bytes(text.encode("utf-8-sig"))
            answers = {
                run("size", folder, "--eps", "0.5", "--format=json", LC_ALL=locale).stdout
                for locale in ("C", "C.UTF-8", "de_DE.UTF-8", "unknown")
            }
        self.assertEqual([json.loads(text)["parameters"] for text in answers], [GPT2_PARAMETERS])

    def test_version(self):
        self.assertRegex(run("--version").stdout, r"^blockfit \d+\.\d+\.\d+\n$")

    def test_help_lists_the_model_once(self):
        self.assertEqual(run("plan", "--help").stdout.count("A preset, a config.json"), 1)

    def test_bash_completes_commands_flags_and_values(self):
        script = run("completion", "bash").stdout
        for typed, offered in [
            ("pl", "plan place"),
            ("plan gpt2 --concu", "--concurrency"),
            ("size gpt2 --quant n", "none nf4 nvfp4"),
        ]:
            ask = f"COMP_WORDS=(blockfit {typed}); COMP_CWORD={len(typed.split())}; _blockfit"
            program = f'{script}{ask}; echo "${{COMPREPLY[*]}}"'
            printed = subprocess.check_output(["bash", "-c", program], text=True)
            self.assertEqual(printed.strip(), offered)
