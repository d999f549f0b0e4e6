"""Manual pages and completion, as `meson install` leaves them, against what --help says."""

import re
import shlex
import subprocess

import pytest

from support.product import BUILD

COMPLETE = {
    "bash": 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _sandgate sandgate "${!#}"; '
            'printf "%s\\n" "${COMPREPLY[@]}"',
    # These two helpers work only inside zsh's line editor.
    "zsh": '_files() { :; }; _describe() { print -l -- ${(M)${offers%%:*}:#$PREFIX*}; }; '
           'words=("$@"); CURRENT=$#; PREFIX=$words[-1]; complete() { source $1; }; complete $0',
    "fish": 'source $argv[1]; complete -C "$argv[2..-1]" | cut -f 1',
}
SCRIPTS = {"bash": "bash-completion/completions/sandgate", "zsh": "zsh/site-functions/_sandgate",
           "fish": "fish/vendor_completions.d/sandgate.fish"}


def help_text(*command):
    return subprocess.check_output([BUILD / "sandgate", *command, "--help"], text=True)


def options_in(text):
    return set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.MULTILINE))


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["meson", "install", "--no-rebuild", "--quiet", "-C", BUILD,
                    "--destdir", folder], check=True)
    return next(folder.rglob("man1")).parents[1]


@pytest.fixture(params=COMPLETE)
def offers(request, share, tmp_path):
    shell = request.param
    if shell != "bash":
        request.getfixturevalue("deploy")

    def complete(line):
        words = ["sandgate", *shlex.split(line), *([""] if line[-1:] in " " else [])]
        done = subprocess.run([shell, "-c", COMPLETE[shell], share / SCRIPTS[shell], *words],
                              capture_output=True, text=True, cwd=tmp_path)
        assert done.stderr == ""
        return set(done.stdout.split())
    return complete


def commands():
    return re.findall(r"^  (\w+(?: \w+)?)  ", help_text(), re.MULTILINE)


def test_each_command_has_a_page_with_its_options(share):
    assert "token create" in commands()
    for command in commands():
        name = "sandgate-" + command.replace(" ", "-")
        page = (share / f"man/man1/{name}.1").read_text().replace(r"\-", "-")
        listed = set(re.findall(r"\\fB(--[\w-]+)\\fR", page))
        assert listed == options_in(help_text(*command.split())) | {"--help"}
        assert name in (share / "man/man1/sandgate.1").read_text().replace(r"\-", "-")


def test_pages_are_sound_and_their_examples_can_be_pasted(share, deploy):
    pages = [page for page in share.glob("man/man1/*") if page.read_text().startswith(".TH")]
    subprocess.run(["mandoc", "-T", "lint", "-W", "warning", *pages], check=True)
    shown = subprocess.check_output(["mandoc", "-T", "utf8", share / "man/man1/sandgate-run.1"])
    assert "sandgate run -- python3 -c 'print(6*7)'" in shown.decode()


def test_completion(offers):
    assert offers("") == {command.split()[0] for command in commands()}
    assert offers("token ") == {"create", "list", "revoke"}
    assert offers("--state run doc") == {"doctor"}
    assert offers("token create --") == options_in(help_text("token", "create")) | {"--help"}
    assert offers("run --timeout 2s --mem") == {"--memory"}
    assert offers("run --timeout ") == set()
    assert offers("run -- ls --") == set()
