"""A broker, an image for tasks to build on, and the package installed for the frameworks."""

import contextlib
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from python_rig import Broker
from support.images import (busybox_add, entry_add, host_files_add, layout_make, run,
                            with_libraries)
from support.product import PATIENCE, PROJECT

PYTHON = PROJECT / "build-tools/python/bin/python"
PROGRAMS = Path(__file__).with_name("programs")

QUIET = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DO_NOT_TRACK": "1",
         "HF_HUB_OFFLINE": "1", "MSWEA_CONFIGURED": "true", "LANGSMITH_TRACING": "false",
         "INSPECT_DISPLAY": "none", "GRPC_ENABLE_FORK_SUPPORT": "0"}
# Inspect's injected tools are linked against these.
LIBRARIES = ["libdl.so.2", "libpthread.so.0", "libutil.so.1", "librt.so.1", "libm.so.6",
             "libz.so.1"]


def host_programs_add(archive):
    """Adds the host's bash and tmux, with their libraries, and what tmux reads when it starts."""
    linked = with_libraries("/bin/bash", *filter(None, [shutil.which("tmux", path="/usr/bin")]))
    folder = next(Path(path).parent for path in linked if "/libc.so" in path)
    data = [*Path("/usr/lib/locale/C.utf8").rglob("*"), *Path("/lib/terminfo").rglob("*")]
    host_files_add(archive, *linked, *(folder / name for name in LIBRARIES), *data)
    entry_add(archive, "etc/os-release", b"ID=debian\n", mode=0o644)
    entry_add(archive, "usr/bin/env", link="/bin/busybox")
    entry_add(archive, "var/tmp", mode=0o1777, kind=tarfile.DIRTYPE)


class Rig:
    def __init__(self, site):
        self.site = site
        site.add("base", layout_make(site.home / "base", busybox_add, host_programs_add))
        # Some tasks have several users, which an old runsc runs at once only with `shared_proc`.
        site.write(site.config.with_name("sandgate.local.yaml"), """profiles:
          connected: {images: '*', network: {mode: restricted}}
          default: {shared_proc: true}""")
        self.broker = Broker(site)
        source = shutil.copytree(PROJECT / "clients/python", site.home / "source",
                                 ignore=shutil.ignore_patterns("build", "*.egg-info"))
        run(sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation",
            "--no-deps", "--no-cache-dir", "--target", site.home / "installed", source)

    def run(self, *arguments, cwd, role="agent", python=PYTHON, env=None):
        """Runs the frameworks' Python, which must succeed. Returns all that it printed."""
        env = {**QUIET, "SANDGATE_GRPC": self.broker.address, **(env or {}),
               "PYTHONPATH": f"{self.site.home / 'installed'}:{PROGRAMS}"}
        process = self.site.spawn([python, *arguments], token=self.broker.token(role), env=env,
                                  cwd=cwd, stderr=subprocess.STDOUT)
        output = process.communicate(timeout=PATIENCE)[0].decode()
        print(output)
        assert process.returncode == 0
        return output

    @contextlib.contextmanager
    def leaving_nothing(self):
        with self.broker.client() as client:
            def holdings():
                return ([entry.sandbox for entry in client.list_sandboxes()], client.list_images())

            before = holdings()
            yield
            assert holdings() == before


def files_write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
