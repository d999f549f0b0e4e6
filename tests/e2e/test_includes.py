"""Folders depend one way, by their includes and by their objects' symbols.

The tables in docs/architecture.md give the order: a folder may use only those listed above it.
"""

import functools
import graphlib
import json
import os
import re
import subprocess

import pytest

from support.product import BUILD, PROJECT

TOPS = ("base", "proto", "authz", "broker", "workers", "clients")
ORDER = re.findall(r"^\| `([a-z0-9_/]+)/` \| \S", (PROJECT / "docs/architecture.md").read_text(),
                   re.MULTILINE)
PROGRAMS = ("broker", "workers", "clients")

# These headers are for the files that start with one of the prefixes, and for nothing else.
RESERVED = {
    "<nng/": ("proto/link/",),
    # Whoever includes this can forge a grant.
    "authz/grant_private.h": ("authz/gate.c", "authz/grant.c"),
    "authz/": ("authz/", "broker/", "workers/", "clients/chat/", "clients/cli/policy/"),
    "broker/cluster/": ("broker/cluster/", "broker/server."),
    "workers/launcher/": ("workers/launcher/", "workers/linux/", "workers/gvisor/",
                          "workers/builder/"),
    "workers/builder/": ("workers/builder/",),
    "workers/linux/executors_private.h": ("workers/linux/executors",),
    "workers/linux/": ("workers/linux/", "workers/gvisor/", "workers/main.c"),
}
# The launcher builds sandboxes, so it is kept small.
LAUNCHER_MAY_USE = ("base/", "proto/", "workers/isolation/", "workers/launcher/")


def is_permitted(source, target):
    reserved = max(filter(target.startswith, RESERVED), key=len, default=None)
    if reserved and not source.startswith(RESERVED[reserved]):
        return False
    if target.startswith("<"):
        return True
    if source.startswith("workers/launcher/") and not target.startswith(LAUNCHER_MAY_USE):
        return False
    if target.startswith(PROGRAMS) and target.split("/")[0] != source.split("/")[0]:
        return False
    own, other = os.path.dirname(source), os.path.dirname(target)
    return own in ORDER and other in ORDER and ORDER.index(other) <= ORDER.index(own)


def sources():
    return [str(path.relative_to(PROJECT)) for top in TOPS
            for path in (PROJECT / top).rglob("*.[ch]")]


@functools.cache
def includes():
    """Pairs of a file and a header that it includes. Generated headers are left out."""
    return [(source, header.strip('"')) for source in sources()
            for header in re.findall(r"^#\s*include\s+(\S+)", (PROJECT / source).read_text(),
                                     re.MULTILINE)
            if ".pb-c." not in header]


@functools.cache
def references():
    """Pairs of a file and a file that defines a symbol which its object needs."""
    objects = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = os.path.relpath(os.path.realpath(BUILD / entry["file"]), PROJECT)
        if source.split("/")[0] in TOPS and (BUILD / entry["output"]).exists():
            objects[str(BUILD / entry["output"])] = source

    needed, defined = [], {}
    listing = subprocess.check_output(["nm", "-gPA", *objects], text=True)
    for path, symbol, kind in re.findall(r"^(\S+): (\S+) (\w)", listing, re.MULTILINE):
        if kind == "U":
            needed.append((objects[path], symbol))
        elif "/preload/" not in objects[path]:  # That library replaces the C library's functions.
            defined.setdefault(symbol, []).append(objects[path])

    def nearest(source, candidates):
        """Two programs may each have a function of one name."""
        return max(candidates, key=lambda other: len(os.path.commonprefix([source, other])))

    return [(source, nearest(source, defined[symbol])) for source, symbol in needed
            if symbol in defined]


def cycle_in(pairs):
    graph = graphlib.TopologicalSorter()
    for own, other in (map(os.path.dirname, pair) for pair in pairs):
        if own != other:
            graph.add(own, other)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_the_architecture_lists_every_folder_once():
    assert sorted(ORDER) == sorted({os.path.dirname(source) for source in sources()})


def test_includes_run_one_way():
    assert ("authz/gate.c", "authz/gate.h") in includes()
    assert [pair for pair in includes() if not is_permitted(*pair)] == []


def test_symbols_run_one_way():
    assert ("broker/scheduler/lifecycle.c", "broker/pool/pool.c") in references()
    assert cycle_in(references()) is None
    assert [pair for pair in references() if not is_permitted(*pair)] == []


def test_a_cycle_of_symbols_is_noticed():
    assert cycle_in([*references(), ("broker/pool/pool.c", "broker/scheduler/lifecycle.c")])


def test_every_arrow_between_folders_is_refused_in_reverse():
    arrows = {pair for pair in references() if len({*map(os.path.dirname, pair)}) == 2}
    assert len(arrows) > 100
    assert [(own, other) for own, other in arrows if is_permitted(other, own)] == []


@pytest.mark.parametrize("source, header", [
    ("broker/rpc/call.c", "workers/task/task.h"),
    ("workers/task/task.c", "broker/rpc/call.h"),
    ("broker/rpc/call.c", "broker/../workers/task/task.h"),
    ("broker/rpc/call.c", "<nng/nng.h>"),
    ("broker/rpc/call.c", "authz/grant_private.h"),
    ("broker/api/admin/status.c", "broker/cluster/cluster.h"),
    ("broker/unlisted/new.c", "base/text.h"),
    ("workers/launcher/main.c", "workers/io/pipe.h"),
    ("workers/launcher/main.c", "authz/gate.h"),
    ("workers/task/stage.c", "workers/launcher/protocol/protocol.h"),
    ("workers/task/stage.c", "workers/linux/backend.h"),
    ("clients/library/client.c", "clients/command/command.h"),
    ("clients/cli/main.c", "authz/gate.h"),
])
def test_a_forbidden_include_is_noticed(source, header):
    assert not is_permitted(source, header)
