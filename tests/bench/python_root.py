"""Copies the system's Python into a folder, from which an image can be made."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path


def python_root_fill(root: Path) -> None:
    library = Path(sysconfig.get_path("stdlib"))
    programs = ["/usr/bin/python3", *map(str, library.glob("lib-dynload/*.so"))]
    loaded = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", *programs], text=True))
    for path in {programs[0], *loaded}:
        copy = root / path.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    shutil.copytree(library, root / library.relative_to("/"), ignore_dangling_symlinks=True,
                    ignore=shutil.ignore_patterns("test", "config-*"))
