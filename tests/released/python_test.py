"""Python as users of the first release wrote it."""

import importlib
import json
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from tools.install.prefix import write_prefix

SITE = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
write_prefix(Path("wheel_manifest.json"), SITE / "blockfit")
sys.path.insert(0, str(SITE))
blockfit = importlib.import_module("blockfit")
DATA = Path("tests/released/data")
NAMES = json.loads((DATA / "python_names.json").read_text())


class ReleasedTest(unittest.TestCase):
    def test_every_name_can_still_be_imported(self):
        for module, names in NAMES.items():
            found = importlib.import_module(module)
            self.assertEqual([name for name in names.split() if not hasattr(found, name)], [])

    def test_questions(self):
        model = blockfit.Model("llama-3.1-8b", revision=None, family=[], headers=False)
        self.assertEqual(blockfit.size(model, quant="nf4").blocks[0].parameters, 218_112_000)
        plan = blockfit.plan(model, gpu="2xh100", context="8K", concurrency=8, suggest=False)
        self.assertIsInstance(plan, blockfit.PlanResult)
        self.assertTrue(plan.passes and plan.verdict == "fits" and "Fits" in plan.render("text"))
        self.assertEqual(plan.ranks[0].cache_bytes, plan.to_dict()["ranks"][0]["cache_bytes"])
        self.assertEqual(blockfit.search(model, gpu=["h100"], context=8192).results[0].gpus, 1)
        self.assertEqual(sum(blockfit.place(model, gpu="l40s,l4", context=8192).partition), 32)
        self.assertEqual(len(blockfit.place(fleet=DATA / "fleet.json").replicas), 3)
        swarm = blockfit.place("llama-2-7b", swarm=DATA / "swarm.json", num_blocks=4)
        self.assertIsInstance(swarm, blockfit.PlaceResult)
        self.assertIn("llama", blockfit.catalogue("families").families)
        with self.assertRaises(ValueError):
            blockfit.plan(model, gpu="h1000")

    def test_ledger(self):
        ledger = blockfit.Ledger(blockfit.plan("llama-3.1-8b", gpu="h100"), pages=1000)
        ticket = ledger.admit(160)
        self.assertTrue(ledger.grow(ticket, 320))
        # The release gave this version pages of 16 tokens, where it has 64.
        self.assertEqual((ledger.usage().used_pages, ledger.pages_for(320)), (5, 5))
        ledger.release(ticket)
        self.assertRaises(blockfit.InputError, ledger.release, ticket)

    def test_petals(self):
        petals = importlib.import_module("blockfit.petals")
        size = petals.get_block_size(
            "llama-2-70b", "memory", dtype="float16", quant_type=petals.QuantType.NF4, eps=0.01
        )
        self.assertEqual(size, 459_112_064)

    def test_tensors_and_an_offload_folder_of_the_release(self):
        folder = shutil.copytree(DATA / "offload", SITE / "offload")
        (folder / "dispatch.json").unlink()
        tensors = blockfit.offload.load(folder)
        self.assertEqual(len(tensors), 9)
        weight = tensors["model.layers.1.mlp.up_proj.weight"]
        restored = blockfit.dequantize(blockfit.quantize(weight, "nf4", threads=1))
        received = blockfit.wire.deserialize(blockfit.wire.serialize(restored, "BLOCKWISE_8BIT"))
        self.assertEqual(tuple(received.shape), (8, 8))

        blockfit.offload.save(folder, {"weight": weight}, force=True)
        original = DATA / "offload/model.layers.1.mlp.up_proj.weight.dat"
        self.assertEqual((folder / "weight.dat").read_bytes(), original.read_bytes())
