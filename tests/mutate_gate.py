#!/usr/bin/env python3
"""Remove each of the gate's checks in turn, and show that the unit tests notice.

Usage: mutate_gate.py BUILD_FOLDER. It changes neither the sources nor the build.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

GATE = Path(__file__).resolve().parents[1] / "authz/gate.c"
CHECK = re.compile(r"^static int (\w+_check)\(struct evaluation \*evaluation\)\n\{", re.MULTILINE)


def command_for(build: Path, ending: str) -> list[str]:
    """The command with which ninja makes the file that ends so."""
    commands = subprocess.check_output(
        ["ninja", "-C", str(build), "-t", "commands", "tests/unit-tests"], text=True)
    return next(shlex.split(line) for line in commands.splitlines()
                if re.search(rf" -o \S*{re.escape(ending)} ", line))


def tests_pass_with(source: str, build: Path) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "gate.c").write_text(source)
        compiler = command_for(build, "gate.c.o")
        subprocess.run([*compiler[:compiler.index("-MD")], "-w", "-O0", "-c", f"{folder}/gate.c",
                        "-o", f"{folder}/gate.o"], cwd=build, check=True)
        # An object that comes before the libraries takes the place of theirs.
        linker = command_for(build, "tests/unit-tests")
        at = linker.index("-o")
        linker[at:at + 2] = ["-o", f"{folder}/tests", f"{folder}/gate.o"]
        subprocess.run(linker, cwd=build, check=True)
        # One by one, so that it ends at the first failure.
        names = subprocess.check_output([f"{folder}/tests", "--list"], text=True).split()
        return all(subprocess.run([f"{folder}/tests", name], capture_output=True).returncode == 0
                   for name in sorted(names, key=lambda name: not name.startswith("gate/")))


def main(build: Path) -> int:
    source = GATE.read_text()
    if not tests_pass_with(source, build):
        sys.exit("The tests fail even with the whole gate.")

    survivors = 0
    for check in CHECK.finditer(source):
        survives = tests_pass_with(f"{source[:check.end()]}return 0;{source[check.end():]}", build)
        print(f"without {check[1]}: {'NO TEST FAILS' if survives else 'a test fails'}")
        survivors += survives
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
