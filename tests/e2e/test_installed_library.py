"""libsandgate as a C programmer meets it: installed, and found through pkg-config."""

import re
import subprocess

import pytest

from support.product import BUILD, IS_SANITIZED

PROGRAM = r"""#include <sandgate.h>
#include <stdio.h>
int main(void)
{
    struct sandgate *client = sandgate_new();
    struct sandgate_result *result = NULL;
    if (sandgate_run(client, "{\"shell\": \"expr 6 '*' 7\"}", NULL, NULL, &result) == 0)
        printf("%s %s", sandgate_version(), sandgate_result_output(result, SANDGATE_STDOUT, NULL));
    sandgate_result_free(result), sandgate_free(client);
}
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["meson", "install", "--no-rebuild", "--quiet", "-C", BUILD,
                    "--destdir", folder], check=True)
    return folder


def test_a_short_program_builds_with_pkg_config_and_runs_a_job(root, site):
    # No other package's file is in sight, so the library may not ask for any.
    environment = {"PKG_CONFIG_LIBDIR": str(next(root.rglob("sandgate.pc")).parent),
                   "PKG_CONFIG_SYSROOT_DIR": str(root),
                   "LD_LIBRARY_PATH": str(next(root.rglob("libsandgate.so")).parent)}

    def output(command):
        process = site.spawn(["sh", "-c", command], env=environment)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return stdout.decode()

    site.write("first.c", PROGRAM)
    sanitizers = "-fsanitize=address,undefined" if IS_SANITIZED else ""
    output(f"cc -std=c99 -Wall -Wextra -pedantic -Werror {sanitizers} first.c "
           "$(pkg-config --cflags --libs sandgate)")
    assert "[libsandgate.so.0]" in output("readelf --dynamic a.out")

    site.serve()
    assert output("./a.out") == output("pkg-config --modversion sandgate").strip() + " 42\n"


def test_it_exports_what_its_header_declares_and_nothing_else(root):
    declared = re.findall(r"^(?!typedef)\w.*\b(sandgate_\w+)\(",
                          next(root.rglob("sandgate.h")).read_text(), re.MULTILINE)
    symbols = subprocess.check_output(
        ["nm", "--dynamic", "--defined-only", next(root.rglob("libsandgate.so.0"))], text=True)
    assert "sandgate_run" in declared
    assert {line.split()[-1] for line in symbols.splitlines()} == set(declared)
