"""Includes run one way, as docs/architecture.md draws them."""

import re

import pytest

from support.product import PROJECT

COMMON = ("base/", "proto/")
COMMAND = (*COMMON, "clients/core/", "clients/cli/")

# What the files of a folder may include besides each other. The longest folder that fits counts.
PERMITTED = {
    "base/": (),
    "proto/": ("base/",),
    "authz/": COMMON,
    "broker/": (*COMMON, "authz/"),
    "workers/": (*COMMON, "authz/"),
    "workers/launcher/": COMMON,
    "clients/": COMMON,
    "clients/core/": COMMON,
    "clients/library/": (*COMMON, "clients/core/", "clients/sandgate.h"),
    "clients/cli/": COMMAND,
    "clients/mcp/": COMMAND,
    "clients/chat/": (*COMMAND, "authz/policy/"),
    "clients/cli/images/": (*COMMAND, "authz/host/"),
    "clients/cli/policy/": (*COMMAND, "authz/"),
}
NNG_FOLDER = "proto/link/"
# Whoever includes this can forge a grant.
GRANT_HEADER = "authz/grant_private.h"


def is_permitted(source, header):
    folder = max(filter(source.startswith, PERMITTED), key=len)
    if header == GRANT_HEADER:
        return source in ("authz/gate.c", "authz/grant.c")
    if header.startswith("<"):
        return not header.startswith("<nng/") or source.startswith(NNG_FOLDER)
    return ".." not in header and header.startswith((folder, *PERMITTED[folder]))


def test_includes_run_one_way():
    tops = {folder.split("/")[0] for folder in PERMITTED}
    includes = [(str(path.relative_to(PROJECT)), header.strip('"'))
                for top in tops for path in (PROJECT / top).rglob("*.[ch]")
                for header in re.findall(r"^#\s*include\s+(\S+)", path.read_text(), re.MULTILINE)]
    assert ("authz/gate.c", "authz/gate.h") in includes
    assert [pair for pair in includes if not is_permitted(*pair)] == []


@pytest.mark.parametrize("source, header", [
    ("base/text.c", "proto/error.h"),
    ("authz/gate.c", "broker/rpc/call.h"),
    ("broker/rpc/call.c", "workers/task/task.h"),
    ("broker/rpc/call.c", "broker/../workers/task.h"),
    ("broker/rpc/call.c", "<nng/nng.h>"),
    ("broker/rpc/call.c", GRANT_HEADER),
    ("workers/launcher/main.c", "workers/task/task.h"),
    ("clients/library/client.c", "clients/command/command.h"),
    ("clients/cli/main.c", "authz/gate.h"),
])
def test_a_wrong_way_is_noticed(source, header):
    assert not is_permitted(source, header)
