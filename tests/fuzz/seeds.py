#!/usr/bin/env python3
r"""Write a target's seeds into a folder, one file each.

In seeds/TARGET.txt, a line "%%" stands between seeds, \xNN is a byte, and a backslash at the end
of a line joins it to the next.

Usage: seeds.py TARGET FOLDER
"""

import re
import sys
from pathlib import Path

ESCAPE = re.compile(rb"\\x([0-9a-f]{2})|\\\n")


def main(target: str, folder: Path) -> None:
    text = (Path(__file__).parent / "seeds" / f"{target}.txt").read_bytes()
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(text.removesuffix(b"\n").split(b"\n%%\n")):
        content = ESCAPE.sub(lambda match: bytes.fromhex((match[1] or b"").decode()), seed)
        (folder / f"seed-{number:02}").write_bytes(content)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
