"""Both generations of the official MCP client."""

import json
from pathlib import Path

import pytest

from support.product import PATIENCE
from support.tools import node_environment, tool


@pytest.mark.parametrize("generation, package, version", [
    ("1", "@modelcontextprotocol/sdk", None),
    ("2", "@modelcontextprotocol/client", "2026-07-28"),
])
def test_a_whole_conversation(shared, generation, package, version):
    script = Path(__file__).with_name("official_client.js")
    process = shared.spawn([tool("node"), script, generation, shared.programs / "sandgate"],
                           env=node_environment(package))
    stdout, stderr = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, stderr.decode()
    assert json.loads(stdout) == {
        "errors": [],
        "server": "sandgate",
        "version": version,
        "tools": ["run_command", "run_program", "run_code", "poll_job", "cancel_job", "read_file",
                  "write_file", "edit_file", "list_dir", "glob", "grep"],
        "ran": ["héllo\n[Exit code 0.]", False],
        "failed": ["[Exit code 3.]", True],
        "unknown": -32602,
        "aborted": True,
        "ended": ["[Exit code 0.]", False],
    }
