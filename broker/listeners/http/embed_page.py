#!/usr/bin/env python3
"""Write a C file that defines page_files, which page.h declares.

Usage: embed_page.py OUTPUT FOLDER FILE...
"""

import sys
from pathlib import Path

TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def entry(folder: Path, file: Path) -> str:
    path = "" if file.suffix == ".html" else file.resolve().relative_to(folder.resolve())
    escaped = "".join(f"\\{byte:o}" for byte in file.read_bytes())
    return f'    {{"/{path}", "{TYPES[file.suffix]}; charset=utf-8", "{escaped}"}},\n'


if __name__ == "__main__":
    output, folder, *files = map(Path, sys.argv[1:])
    Path(output).write_text('#include "broker/listeners/http/page.h"\n'
                            "const struct page_file page_files[] = {\n"
                            + "".join(entry(folder, file) for file in files) + "    {0},\n};\n")
