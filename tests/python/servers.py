"""Runs `percepta serve` on a free port of loopback."""

import base64
import http.client
import json
import os
import re
import resource
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from support import IS_SANITIZED, PERCEPTA


def data_url(content):
    return "data:image/png;base64," + base64.b64encode(content).decode()


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def reply_on(connection):
    """Its status and body."""
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, reply.read()


class Server:
    def __init__(self, model, *words, env=None, waits=True):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        command = ["serve", "--port", 0, "--precision", "f32", "--json", *words]
        command += ["-m", model] if model else []
        self.process = subprocess.Popen(
            [PERCEPTA, *map(str, command)],
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | {key: str(value) for key, value in (env or {}).items()},
        )
        for status in ["loading", "ready"][: 1 + waits]:
            line = self.process.stdout.readline()
            assert line and json.loads(line)["status"] == status, self.errors()
        self.address = ("127.0.0.1", int(json.loads(line)["url"].rpartition(":")[2]))
        self.url = "http://{}:{}".format(*self.address)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if self.process.poll() is None:
            self.process.kill() if failure else self.process.terminate()
        with self.process, self.log:
            assert self.process.wait(120) == 0 or failure, self.errors()

    def errors(self):
        return os.pread(self.log.fileno(), 1 << 20, 0).decode()

    def cap_address_space(self, extra):
        """Lets the server map only so many more bytes. A sanitizer maps too much to be capped."""
        if not IS_SANITIZED:
            resource.prlimit(
                self.process.pid, resource.RLIMIT_AS, [self.bytes("VmSize") + extra] * 2
            )

    def bytes(self, name):
        """One of Linux's figures for its memory, such as VmRSS."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(rf"{name}:\s*(\d+)", status)[1])

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def ask(self, path, body=None, headers=None, method=None):
        """The status, the body and the headers. A body that is a dictionary is sent as JSON."""
        connection = http.client.HTTPConnection(*self.address, timeout=120)
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request(
            method or ("GET" if body is None else "POST"), path, content, headers or {}
        )
        reply = connection.getresponse()
        result = reply.status, reply.read(), reply.headers
        connection.close()
        return result

    def refusal(self, path, body=None, status=400, **options):
        found, content, _ = self.ask(path, body, **options)
        assert found == status, content
        return json.loads(content)["error"]["message"]

    def begin(self, path, body, sent=None, length=None):
        """A connection on which the request has been sent, or its first `sent` bytes of body."""
        connection = socket.create_connection(self.address, timeout=120)
        size = length or len(body)
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n"
        connection.sendall(head.encode() + body[:sent])
        return connection

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics")[1].decode())
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"percepta_{name}" and labels.items() <= sample.labels.items()
        )
