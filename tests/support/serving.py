"""Runs `blockfit serve` on loopback for a test."""

import contextlib
import http.client
import json
import subprocess


@contextlib.contextmanager
def serving(program):
    """Yields fetch(path, request=None), which returns the JSON of a successful response."""
    command = [program, "serve", "--port", "0"]
    with subprocess.Popen(command, env={}, stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = http.client.HTTPConnection(server.stdout.readline().split("//")[1].strip())

            def fetch(path, request=None):
                connection.request(
                    "POST" if request else "GET", path, request and json.dumps(request)
                )
                response = connection.getresponse()
                answer = json.load(response)
                assert response.status == 200, answer
                return answer

            yield fetch
        finally:
            server.terminate()  # With the connection still open, which must not hold it up.
    connection.close()
    assert server.returncode == 0
