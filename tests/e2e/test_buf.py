"""The schema follows Buf's standard rules, apart from those that proto/buf.yaml excepts."""

import shutil

from support.product import PROJECT
from support.tools import tool


def lint(site, folder):
    process = site.spawn([tool("buf"), "lint"], cwd=folder)
    return b"".join(process.communicate()).decode(), process.returncode


def test_the_schema_is_clean(site):
    assert lint(site, PROJECT / "proto") == ("", 0)


def test_the_exceptions_leave_the_other_rules_on(site):
    copy = shutil.copytree(PROJECT / "proto", site.home / "proto")
    with (copy / "sandgate/v1/jobs.proto").open("a") as file:
        file.write("message Extra { string badName = 1; }\n")
    said, code = lint(site, copy)
    assert code != 0 and '"badName" should be lower_snake_case' in said
