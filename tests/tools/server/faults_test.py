"""`blockfit serve` as a process, short of memory or with clients that stall or leave."""

import contextlib
import http.client
import json
import os
import resource
import select
import socket
import subprocess
import time
import unittest
from pathlib import Path

PROGRAM = Path("blockfit").absolute()
MIB = 1 << 20
PATIENCE = 60  # Seconds. Nothing waits this long unless it is broken.
SMALL_PLAN = {"model": "gpt2", "gpu": "h100"}
# Its heads divide in many ways, its blocks all differ and nothing fits, so the search for
# suggestions plans hundreds of deep pipelines.
AWKWARD_MODEL = {
    "model_type": "llama",
    "num_hidden_layers": 250,
    "num_attention_heads": 7560,
    "head_dim": 64,
    "hidden_size": 7560,
    "intermediate_size": [7560 * (block + 1) for block in range(250)],
    "vocab_size": 7560 * 64,
    "max_position_embeddings": 65536,
}
SLOW_PLAN = {
    "model": AWKWARD_MODEL,
    "gpu": "900TiB",
    "pp": 250,
    "gpus_per_node": 60000,
    "concurrency": 900_000_000,
    "lengths": ",".join(f"{tokens}:0.2%" for tokens in range(1, 501)),
}
# Far more work than any test waits for.
ENDLESS_SEARCH = {
    "model": {
        **AWKWARD_MODEL,
        "num_hidden_layers": 4000,
        "intermediate_size": [7560 * (block % 400 + 1) for block in range(4000)],
    },
    "gpu": [f"{200 + card}GiB" for card in range(128)],
    "gpus_per_node": 60000,
    "max_gpus": 60000,
    "concurrency": 1000,
    "lengths": SLOW_PLAN["lengths"],
}


class Server:
    def __init__(self, process):
        self.process = process
        self.greeting = process.stdout.readline()

    def connect(self):
        port = int(self.greeting.rpartition(":")[2])
        return http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)

    def send(self, path, request=None):
        connection = self.connect()
        body = json.dumps(request) if isinstance(request, dict) else request
        connection.request("GET" if request is None else "POST", path, body)
        return connection

    def fetch(self, path, request=None):
        with contextlib.closing(self.send(path, request)) as connection:
            response = connection.getresponse()
            return response.status, response.read()

    def mapped_bytes(self):
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[0]
        return int(pages) * resource.getpagesize()

    def processor_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def busy_threads(self):
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/stat")
        return sum(task.read_text().rpartition(")")[2].split()[0] == "R" for task in tasks)


class FaultsTest(unittest.TestCase):
    def start(self, *flags, address_space=resource.RLIM_INFINITY):
        process = subprocess.Popen(
            [PROGRAM, "serve", "--port", "0", "--threads", "1", *flags],
            env={"RUNFILES_DIR": os.environ["RUNFILES_DIR"]},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (address_space,) * 2),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0], "it hangs at start")
        return Server(process)

    def assert_stops_cleanly(self, server):
        server.process.terminate()
        self.assertEqual(server.process.wait(PATIENCE), 0)

    def wait_until(self, condition):
        end = time.monotonic() + PATIENCE
        while not condition():
            self.assertLess(time.monotonic(), end)
            time.sleep(0.02)

    def test_with_little_address_space_it_serves_or_exits_with_3(self):
        outcomes = set()
        for megabytes in (64, 128, 192, 256, 280, 300, 320, 384, 512, 4096):
            with self.subTest(megabytes=megabytes):
                server = self.start(address_space=megabytes * MIB)
                outcomes.add(bool(server.greeting))
                if server.greeting:
                    self.assertIn(server.fetch("/v1/plan", SMALL_PLAN)[0], (200, 503))
                    self.assert_stops_cleanly(server)
                else:
                    self.assertEqual(server.process.wait(PATIENCE), 3)
                    self.assertIn("memory", server.process.stderr.read())
        self.assertEqual(outcomes, {True, False})

    def test_a_legal_body_that_outgrows_memory_costs_one_request(self):
        body = b'{"model": {"model_type": "gpt2", "padding": [' + b"0," * (7 * MIB) + b"0]}}"
        for spare in (1, 16, 64):
            with self.subTest(spare=spare):
                server = self.start()
                self.assertEqual(server.fetch("/v1/plan", SMALL_PLAN)[0], 200)
                limit = server.mapped_bytes() + spare * MIB
                resource.prlimit(server.process.pid, resource.RLIMIT_AS, (limit, limit))
                status, answer = server.fetch("/v1/size", body)
                self.assertEqual(status, 503)
                self.assertIn(b"out of memory", answer)
                self.assertEqual(server.fetch("/v1/plan", SMALL_PLAN)[0], 200)
                self.assert_stops_cleanly(server)

    def test_stalled_uploads_crowd_out_nobody(self):
        server = self.start()
        server.fetch("/healthz")
        before = server.mapped_bytes()
        for _ in range(32):
            upload = self.enterContext(contextlib.closing(server.connect()))
            upload.request("POST", "/v1/size", b"{", {"Content-Length": str(16 * MIB)})
        server.fetch("/healthz")
        self.assertLess(server.mapped_bytes() - before, 128 * MIB)

        search = json.dumps({"model": "llama-3.1-70b", "context": "32K", "concurrency": 50})
        for body in (search, search.ljust(MIB)):
            status, answer = server.fetch("/v1/search", body.encode())
            self.assertEqual(status, 200, answer)

    def test_health_does_not_wait_for_slow_plans_of_a_cached_model(self):
        server = self.start()
        self.assertEqual(server.fetch("/v1/size", {"model": AWKWARD_MODEL})[0], 200)
        clients = [server.send("/v1/plan", SLOW_PLAN) for _ in range(16)]
        for client in clients:
            self.addCleanup(client.close)
        sockets, checks = [client.sock for client in clients], 0
        while len(select.select(sockets, [], [], 0)[0]) < len(sockets):
            self.assertEqual(server.fetch("/healthz")[0], 200)
            checks += 1
        # If a plan held the connections' thread, at most one check would pass between two plans.
        self.assertGreater(checks, len(clients) + 1)
        # The attempt that was given up leaves no trace in the answer.
        self.assertEqual(
            clients[0].getresponse().read(),
            server.fetch("/v1/plan", json.dumps(SLOW_PLAN).ljust(MIB // 2).encode())[1],
        )

    def test_work_ends_when_its_client_leaves(self):
        server = self.start("--timeout", "3600")
        # Loading a model runs to its end, so it comes first.
        self.assertEqual(server.fetch("/v1/size", {"model": ENDLESS_SEARCH["model"]})[0], 200)
        start = server.processor_seconds()
        with contextlib.closing(server.send("/v1/search", ENDLESS_SEARCH)):
            self.wait_until(lambda: server.processor_seconds() > start + 0.5)
            self.assertEqual(server.fetch("/v1/plan", SMALL_PLAN)[0], 200)
        self.assert_work_ends_at_once(server)

    def test_work_ends_when_it_times_out(self):
        server = self.start("--timeout", "1")
        self.assertEqual(server.fetch("/v1/search", ENDLESS_SEARCH)[0], 503)
        self.assert_work_ends_at_once(server)

    def assert_work_ends_at_once(self, server):
        """Counts the processor's time, which a busy machine does not stretch."""
        start = server.processor_seconds()
        self.wait_until(lambda: server.busy_threads() == 0)
        self.assertLess(server.processor_seconds() - start, 3)
        self.assert_stops_cleanly(server)

    def test_a_client_that_has_only_stopped_sending_gets_its_answer(self):
        server = self.start("--timeout", "1")
        with contextlib.closing(server.send("/v1/search", ENDLESS_SEARCH)) as client:
            client.sock.shutdown(socket.SHUT_WR)
            self.assertIn(b"not ready", client.getresponse().read())
