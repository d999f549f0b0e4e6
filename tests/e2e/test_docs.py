"""The manual's examples are run, and its made pages are up to date.

Each page is one shell session in an empty folder. In a `console` block, a line that starts with
"$ " is a command and the lines after it are its output, where "..." stands for anything. A block
that follows `<!-- file: NAME -->` is written to that file.
"""

import re
import shlex
import subprocess

import pytest

from support.gvisor import LACKS_GVISOR
from support.product import BUILD, IS_SANITIZED, PROJECT

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def session_of(page):
    """A script, and the output that each of its commands should give."""
    lines, expected = ["trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT"], []
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            lines.append(f"mkdir -p $(dirname {name}); printf %s {shlex.quote(text)} > {name}")
        for command, output in COMMAND.findall(text if language == "console" else ""):
            log = f"~/output.{len(expected)}"
            lines.append(f"{{ {command}\n}} > {log} 2>&1")
            if command.endswith("&") and output:
                lines.append(f"for i in $(seq 999); do [ -s {log} ] && break; sleep 0.05; done")
            expected.append((command, output))
    return "\n".join(lines), expected


@pytest.mark.parametrize("page", [page for page in PAGES if "```console" in page.read_text()],
                         ids=lambda page: page.name)
def test_examples(site, page):
    if "no cgroup" in site.output("doctor"):
        pytest.skip("the examples are written for a host with a cgroup")
    if page.name == "gvisor.md" and LACKS_GVISOR:
        pytest.skip(LACKS_GVISOR)
    script, expected = session_of(page)
    folder = site.write("folder/.keep", "").parent
    environment = {"PATH": f"{BUILD}:{site.environment['PATH']}", "CPATH": f"{PROJECT}/clients",
                   "LIBRARY_PATH": f"{BUILD}/clients", "LD_LIBRARY_PATH": f"{BUILD}/clients",
                   "PKG_CONFIG_PATH": f"{BUILD}/meson-private"}
    if IS_SANITIZED:
        script = 'cc() { command cc -fsanitize=address,undefined "$@"; }\n' + script
    site.spawn(["bash", "-c", script], cwd=folder, env=environment).communicate()
    for number, (command, output) in enumerate(expected):
        pattern = ".*".join(re.escape(part) for part in output.strip().split("..."))
        actual = (site.home / f"output.{number}").read_text().strip()
        if IS_SANITIZED:
            actual = re.sub(r"sandgate-worker: Python jobs start cold.*\n?", "", actual).strip()
        assert re.fullmatch(pattern, actual, re.DOTALL), f"$ {command}\n{actual}"


def test_the_error_page_is_the_catalogue():
    assert (PROJECT / "docs/errors.md").read_text() \
        == subprocess.check_output([BUILD / "tests/catalogues", "errors"], text=True)


def test_fragments_of_configuration_are_valid(site):
    fragments = [text for page in PAGES for name, language, text in BLOCK.findall(page.read_text())
                 if language == "yaml" and not name and page.name != "frameworks.md"]
    assert fragments
    for text in fragments:
        site.write(site.config, text if "schema_version" in text else f"schema_version: 1\n{text}")
        site.output("policy", "check")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {name}#{anchor}"
