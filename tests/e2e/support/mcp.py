"""An MCP client that writes JSON-RPC by hand, so that it can also write what no SDK would."""

import itertools
import json
import re
import subprocess

from support.product import PATIENCE

META = "io.modelcontextprotocol/"
STATELESS = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}


class Session:
    def __init__(self, site, *arguments, **options):
        self.process = site.start("mcp", *arguments, stdin=subprocess.PIPE, **options)
        self.ids = itertools.count(1)

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line.decode())

    def send(self, method, meta=STATELESS, **params):
        request_id = next(self.ids)
        self.write({"jsonrpc": "2.0", "id": request_id, "method": method,
                    "params": {**params, "_meta": meta}})
        return request_id

    def ask(self, method, **params):
        """The response, which must be the next message."""
        request_id = self.send(method, **params)
        response = self.read()
        assert response.get("id") == request_id, response
        return response

    def begin(self, tool, token=None, **arguments):
        meta = STATELESS if token is None else {**STATELESS, "progressToken": token}
        return self.send("tools/call", meta, name=tool, arguments=arguments)

    def cancel(self, request_id):
        self.write({"jsonrpc": "2.0", "method": "notifications/cancelled",
                    "params": {"requestId": request_id}})

    def outcome(self, tool, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)["result"]
        return result["content"][0]["text"], result["isError"]

    def call(self, tool, **arguments):
        text, is_error = self.outcome(tool, **arguments)
        assert not is_error, text
        return text

    def failure(self, tool, **arguments):
        text, is_error = self.outcome(tool, **arguments)
        assert is_error, text
        return text

    def tools(self):
        return [tool["name"] for tool in self.ask("tools/list")["result"]["tools"]]

    def close(self):
        """The exit code, and what was still written."""
        stdout, stderr = self.process.communicate(timeout=PATIENCE)
        assert all(b"No cgroup" in line for line in stderr.splitlines()), stderr
        return self.process.returncode, [json.loads(line) for line in stdout.splitlines()]


def job_id_in(text):
    return re.search(r"\bj_\w+", text)[0]
