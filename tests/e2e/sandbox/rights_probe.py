"""Runs inside a sandbox. Tries six things in each folder, itself and from a grandchild."""

import json
import os
import subprocess
import sys


def append(path):
    with open(path, "a") as file:
        file.write("more")
    with open(path + ".new", "x"):
        pass


ACTIONS = {
    "read": lambda path: open(path).read(),
    "write": append,
    "truncate": lambda path: os.truncate(path, 0),
    "rename": lambda path: os.rename(path, path + ".renamed"),
    "delete": os.remove,
    "execute": lambda path: subprocess.run([path], check=True),
}


def permitted(folder, who):
    done = []
    for name, action in ACTIONS.items():
        try:
            action(f"{folder}/{who}.{name}")
            done.append(name)
        except (PermissionError, OSError) as failure:
            assert not isinstance(failure, FileNotFoundError), failure
    return done


def report(who):
    print(json.dumps({folder: permitted(folder, who) for folder in sys.argv[1:]}), flush=True)


report("direct")
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        report("grandchild")
        os._exit(0)
    os.wait()
    os._exit(0)
os.wait()
