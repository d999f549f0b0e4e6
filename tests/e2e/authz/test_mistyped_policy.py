"""A value that could match nothing means what its writer meant, or is refused at load."""

import pytest

from support.product import ROLES

BRIDGE = ROLES + """\
    bridge: {sandbox: {allow: true}, routes: {allow: ["principals:delegate"]}}
  bindings:
"""


@pytest.mark.parametrize("written", ["guest: yes", "guest: 'True'", "Guest: on", "guest: 1"])
@pytest.mark.parametrize("sent, role", [("true", "guest"), ("True", "guest"), ("false", "agent")])
def test_any_spelling_of_true_matches(site, written, sent, role):
    site.write(site.config,
               BRIDGE + f"    - {{attributes: {{{written}}}, role: guest}}\n    - {{role: agent}}")
    done = site.command("policy", "explain", "--role=bridge", "--user=u", "--resource=sandbox",
                        f"--attribute=guest={sent}")
    assert done.out.startswith(f"role: {role},")


@pytest.mark.parametrize("rule, words", [
    ("tools: {allow: '*', deny: [Shell]}", "not the tool 'shell'"),
    ("tools: {allow: '*', deny: [write-file]}", "not the tool 'write_file'"),
    ("tools: {allow: '*', deny: [run_command]}", "not the tool 'shell'"),
    ("tools: {allow: '*', deny: [edit_file]}", "not the tool 'write_file'"),
    ("tools: {allow: '*', deny: [exce]}", "not the tool 'exec'"),
    ("tools: {allow: '*', deny: [shell exec]}", "not the tool 'exec'"),
    ("tools: {allow: '*', deny: ['shell, exec']}", "read as one name"),
    ("tools: {allow: '*', deny: ['shell ']}", "a space"),
    ("tools: {allow: '*', deny: [true]}", "read as a name"),
    ("models: {allow: '*', deny: ['gpt-*']}", "a pattern"),
    ("sandbox: {allow: true, deny: [yes]}", "matches nothing"),
    ("profiles: {allow: '*', deny: [Default]}", "not a profile"),
    ("routes: {allow: '*', deny: ['audit:raed']}", "nearest is 'audit:read'"),
])
def test_a_name_that_matches_nothing_is_refused(site, rule, words):
    site.write(site.config, ROLES + f"    other: {{{rule}}}")
    done = site.command("policy", "check")
    assert done.returncode == 125 and words in done.err and "sandgate.yaml:8" in done.err


@pytest.mark.parametrize("bindings, words", [
    ("{attributes: {gest: true}, role: guest}", "not the attribute 'guest'"),
    ("{attributes: {guest: ture}, role: guest}", "true or false"),
    ("{user: '*', role: guest}", "a pattern"),
    ("{channel: 'C1, C2', role: guest}", "read as one id"),
    ("{channel: ' C1', role: guest}", "a space"),
    ("{principal: 'chat bot', role: guest}", "not a usable name"),
    ("{role: agent}\n    - {attributes: {guest: true}, role: guest}", "never used"),
])
def test_a_binding_that_matches_nobody_is_refused(site, bindings, words):
    site.write(site.config, BRIDGE + f"    - {bindings}")
    done = site.command("policy", "check")
    assert done.returncode == 125 and words in done.err


def test_a_frameworks_own_tools_can_still_be_named(site):
    role = "    other: {tools: {allow: ['*', grep], deny: [Grep, search]}}"
    site.write(site.config, ROLES + role)
    assert [site.command("policy", "explain", "--role=other", "--resource=tool",
                         f"--target={tool}").returncode for tool in ("grep", "Grep", "search")] \
        == [0, 77, 77]
