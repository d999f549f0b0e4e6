#!/usr/bin/env python3
"""Write a C file that defines NAME as a file's content with a NUL after it, and NAME_size.

Usage: embed.py NAME INPUT OUTPUT
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    content = Path(source).read_bytes()
    escaped = "".join(f"\\{byte:o}" for byte in content)
    Path(output).write_text(f'const char {name}[] = "{escaped}";\n'
                            f"const unsigned long {name}_size = {len(content)};\n")
