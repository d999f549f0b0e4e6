#!/usr/bin/env python3
"""Write a C file that defines a text file's content as a string.

Usage: embed.py NAME INPUT OUTPUT
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    numbers = ", ".join(map(str, Path(source).read_text(encoding="ascii").encode()))
    Path(output).write_text(f"const char {name}[] = {{{numbers}, 0}};\n", encoding="ascii")
