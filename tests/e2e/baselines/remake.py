"""What tests/baselines/make runs."""

import subprocess

from baselines import state, surface
from support.product import PROJECT, Site


def schema_write():
    folder = PROJECT / "proto"
    subprocess.run(["protoc", f"--descriptor_set_out={surface.BASELINES}/schema.binpb",
                    *sorted(path.relative_to(folder) for path in folder.rglob("*.proto"))],
                   cwd=folder, check=True)


def lists_write(site):
    site.serve(slots=0)
    for lister in surface.LISTS:
        lines = sorted(set(lister(site)))
        surface.path_of(lister).write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    schema_write()
    for write in lists_write, state.make:
        with Site() as fresh:
            write(fresh)
