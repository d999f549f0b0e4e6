"""Lets one snapshot serve jobs that have different values in some of their variables.

The snapshot is taken without those *late* variables, and each job adds its own. That is right only
if nothing has looked for them. This module is loaded before any .pth file runs, to see who does.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ENVIRON: "Any" = type(os.environ)
ORIGINALS = {name: vars(ENVIRON)[name] for name in
             ("__getitem__", "__setitem__", "__delitem__", "__iter__", "__len__", "__repr__")}
# The names that Python code has used. None means that it has used all of them at once.
used: "set[bytes | None]" = set()
late: "set[bytes]" = set()


def watch(method: str) -> None:
    def watched(environ: "Any", *arguments: "Any") -> "Any":
        used.add(environ.encodekey(arguments[0]) if arguments else None)
        return ORIGINALS[method](environ, *arguments)

    setattr(ENVIRON, method, watched)


def stop_watching() -> None:
    for method, original in ORIGINALS.items():
        setattr(ENVIRON, method, original)


def postpone(names: "list[str]", read_in_c: "list[bytes]", has_run_program: bool) -> bool:
    """Make these the late variables, and return whether that is safe."""
    late.update(map(os.fsencode, names))
    return not late or not (None in used or has_run_program or late & {*used, *read_in_c})


def add_late() -> None:
    """Give each of the job's late variables the place that it would have in a new interpreter."""
    with open("/proc/self/environ", "rb") as file:
        given = [entry.partition(b"=")[::2] for entry in file.read().split(b"\0")]
    items = list(os.environb.items())
    for place, (name, value) in enumerate(given):
        if name in late:
            items.insert(place, (name, value))
    for name in list(os.environb):
        del os.environb[name]
    os.environb.update(items)


for each in ORIGINALS:
    watch(each)
