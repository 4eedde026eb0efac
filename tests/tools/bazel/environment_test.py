"""The set-up on a machine that has no conda client, against a loopback server."""

import functools
import hashlib
import http.server
import shutil
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

# Stands in for micromamba: makes the prefix, and counts its calls.
CLIENT = b"""#!/bin/sh
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2" && echo call >>"$2/../calls"
"""
TOOLS = "bash chmod curl cut flock mkdir mv realpath rm sed sha256sum touch uname wget"


class EnvironmentTest(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.root / "bin").mkdir()
        for path in filter(None, map(shutil.which, TOOLS.split())):
            (self.root / "bin" / Path(path).name).symlink_to(path)
        (self.root / "micromamba").write_bytes(CLIENT)
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=self.root)
        self.server = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        self.addCleanup(self.server.shutdown)

    def set_up(self, packages="- fmt=12\n", served="micromamba", client=CLIENT):
        (self.root / "environment.yml").write_text(packages)
        variables = {
            "PATH": self.root / "bin",
            "BLOCKFIT_CACHE": self.root / "cache",
            "BLOCKFIT_MICROMAMBA_URL": f"http://127.0.0.1:{self.server.server_port}/{served}",
            "BLOCKFIT_MICROMAMBA_SHA256": hashlib.sha256(client).hexdigest(),
        }
        command = ["tools/bazel/environment.sh", self.root / "environment.yml"]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def test_fetches_micromamba_and_installs_once_for_each_set_of_packages(self):
        first = self.set_up()
        self.assertTrue(Path(first.stdout.strip(), ".complete").exists(), first.stderr)
        self.assertEqual(self.set_up("# why\n- fmt=12  # pinned\n").stdout, first.stdout)
        self.assertNotEqual(self.set_up("- fmt=13\n").stdout, first.stdout)
        self.assertEqual((self.root / "cache/calls").read_text(), "call\ncall\n")

    def test_a_download_with_another_checksum_is_neither_run_nor_kept(self):
        done = self.set_up(client=b"other")
        self.assertEqual(done.returncode, 3)
        self.assertIn("checksum", done.stderr)
        self.assertEqual([path.name for path in (self.root / "cache").iterdir()], ["lock"])

    def test_a_failed_download_says_what_would_work(self):
        done = self.set_up(served="missing")
        self.assertEqual(done.returncode, 3)
        self.assertIn("put micromamba, mamba or conda on PATH", done.stderr)
