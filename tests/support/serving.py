"""Runs `blockfit serve` on loopback for a test."""

import contextlib
import http.client
import json
import subprocess


@contextlib.contextmanager
def serving(program, *flags, **variables):
    """Yields fetch(path, request=None), which returns a response's status and JSON."""
    command = [program, "serve", "--port", "0", *flags]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = http.client.HTTPConnection(server.stdout.readline().split("//")[1].strip())

            def fetch(path, request=None):
                if request is None:
                    connection.request("GET", path)
                else:
                    body = request if isinstance(request, bytes) else json.dumps(request)
                    connection.request("POST", path, body)
                response = connection.getresponse()
                return response.status, json.load(response)

            yield fetch
        finally:
            server.terminate()  # With the connection still open, which must not hold it up.
    connection.close()
    assert server.returncode == 0
