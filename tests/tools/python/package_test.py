"""The Python package, laid out as in the wheel, on an interpreter with no other package."""

import importlib
import json
import sys
import tempfile
import typing
import unittest
from pathlib import Path

from tests.support.serving import serving
from tools.install.prefix import write_prefix

SITE = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
write_prefix(Path("wheel_manifest.json"), SITE / "blockfit")
sys.path.insert(0, str(SITE))
blockfit = importlib.import_module("blockfit")

# Llama-2-70B, for which Petals' own functions give the figures below.
CONFIG = {
    "model_type": "llama",
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_attention_heads": 64,
    "num_hidden_layers": 80,
    "num_key_value_heads": 8,
    "torch_dtype": "float16",
}
FLEET = {
    "version": 1,
    "nodes": [{"name": "a", "gpus": "2xh100"}],
    "models": [{"model": "llama-3.1-8b", "context": 8192}],
}


class Config:
    def to_dict(self):
        return CONFIG


class PackageTest(unittest.TestCase):
    def test_every_form_of_a_model_gives_the_same_size(self):
        path = SITE / "my modèle" / "config.json"
        path.parent.mkdir()
        path.write_text(json.dumps(CONFIG))
        for source in (CONFIG, Config(), json.dumps(CONFIG), path, path.parent, str(path)):
            for model in (source, blockfit.Model(source)):
                self.assertEqual(blockfit.size(model).parameters, 68_976_648_192)

    def test_a_result_is_its_json(self):
        plan = blockfit.plan("llama-3.1-70b", gpu="4xh100", context="32K", pp=2, tp=2)
        self.assertEqual(plan.to_dict(), json.loads(plan.render("json")))
        self.assertEqual([rank.to_dict() for rank in plan.ranks], plan.to_dict()["ranks"])
        self.assertIsInstance(plan.ranks[0], blockfit.results.Rank)
        self.assertEqual(plan.settings.context, 32768)
        self.assertTrue(plan.passes)
        self.assertIn(plan.launch_line.split()[-1], str(plan))
        self.assertFalse(hasattr(plan, "user"))

    def test_errors_name_their_cause(self):
        with self.assertRaisesRegex(blockfit.InputError, "context"):
            blockfit.plan("gpt2", gpu="h100", contex=1)
        with self.assertRaisesRegex(ValueError, "hidden_size"):
            blockfit.size({**CONFIG, "hidden_size": 2**70})
        with self.assertRaisesRegex(blockfit.InputError, "loaded already"):
            blockfit.size(blockfit.Model("gpt2"), revision="main")
        with self.assertRaisesRegex(TypeError, "set"):
            blockfit.size("gpt2", quant=set())

    def test_a_ledger_admits_as_many_users_as_its_plan(self):
        plan = blockfit.plan(blockfit.Model("llama-3.1-8b"), gpu="h100", context=8192)
        ledger = blockfit.Ledger(plan)
        tickets = list(iter(lambda: ledger.admit(8192), None))
        self.assertEqual(len(tickets), plan.users)
        self.assertEqual(ledger.usage().used_pages, plan.users * ledger.pages_for(8192))
        ledger.release(tickets[0])
        with self.assertRaisesRegex(blockfit.InputError, "released already"):
            ledger.release(tickets[0])
        self.assertTrue(ledger.grow(ledger.admit(1), 8192))
        with self.assertRaisesRegex(blockfit.InputError, "8193 tokens"):
            ledger.admit(8193)

    def test_petals_block_size(self):
        petals = blockfit.petals
        nf4 = {"dtype": "auto", "quant_type": petals.QuantType.NF4}
        self.assertEqual(petals.get_block_size(Config(), "memory", **nf4), 459_112_064)
        self.assertEqual(petals.get_block_size(Config(), "disk", **nf4), 1_728_421_888)
        with self.assertRaisesRegex(blockfit.InputError, "needs a dtype"):
            petals.get_block_size(Config(), "memory")

    def assert_declared(self, record):
        hints = typing.get_type_hints(type(record))
        for name in record.to_dict():
            self.assertIn(name, hints, f"add it to {type(record).__name__} in results.py")
            value = getattr(record, name)
            for item in value[:1] if isinstance(value, list) else [value]:
                if isinstance(item, blockfit.record.Record):
                    self.assert_declared(item)

    def test_every_member_of_an_answer_has_a_type(self):
        model = blockfit.Model("llama-3.1-8b")
        self.assert_declared(blockfit.size(model, tensors=True))
        self.assert_declared(blockfit.plan(model, gpu="l4"))
        self.assert_declared(blockfit.search(model, gpu="l4"))
        self.assert_declared(blockfit.place(model, gpu=["24GiB", "16GiB"]))
        self.assert_declared(blockfit.place(model, gpu="8GiB", host_memory="64GiB"))
        self.assert_declared(blockfit.place(model, gpu="l4", engine="petals"))
        self.assert_declared(blockfit.place(fleet=FLEET))

    def test_every_option_has_a_type(self):
        with serving(SITE / "blockfit/bin/blockfit") as fetch:
            api = fetch("/openapi.json")
        options = importlib.import_module("blockfit.options")
        for name in ("size", "plan", "search", "place"):
            body = api["paths"][f"/v1/{name}"]["post"]["requestBody"]["content"]
            served = set(body["application/json"]["schema"]["properties"])
            declared = set(getattr(options, f"{name.title()}Options").__annotations__)
            self.assertEqual(declared - {"family"}, served - {"model", "format", "check"}, name)
