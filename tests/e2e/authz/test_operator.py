"""init, the local file, policy check, policy explain and audit."""

import pytest

from support.product import ROLES


def test_init_writes_a_configuration_that_works_on_this_host(account_site):
    account_site.output("init")
    assert "0 warnings" in account_site.output("policy", "check")
    account_site.serve()
    assert account_site.shell("echo hi", token=account_site.token("agent")) == "hi\n"
    account_site.write(account_site.config, "mine")
    assert "--overwrite" in account_site.command("init").err
    assert account_site.config.read_text() == "mine"


def explain(site, *arguments):
    done = site.command("policy", "explain", *arguments)
    return done.returncode, done.out.splitlines()


def test_the_local_file_merges_maps_and_replaces_lists(site):
    site.write(site.config, ROLES)
    local = site.write(site.config.with_name("sandgate.local.yaml"),
                       "authorization:\n  roles:\n    guest: {tools: {allow: [search]}}\n")
    tool = ["--resource=tool", "--role=guest", "--target"]
    assert (explain(site, *tool, "search")[0], explain(site, *tool, "upload")[0]) == (0, 77)
    assert explain(site, "--resource=sandbox", "--role=guest") == (77, [
        "denied, by authorization.roles.guest.sandbox.allow",
        "Sandbox execution is not permitted for your role (guest). [authz.denied]"])

    local.write_text("\nauthorization: {fail_closed: 3}")
    assert f"{local}:2: " in site.command("policy", "check").err


def test_explain_follows_the_bindings(site):
    site.write(site.config, ROLES + """\
  bindings:
    - {principal: bot, attributes: {guest: true}, role: guest}
    - {principal: bot, channel: C1, role: agent}
""")
    asked = ["--principal=bot", "--user=u", "--resource=tool", "--target=exec"]
    assert explain(site, *asked, "--channel=C1") == (0, [
        "role: agent, by authorization.bindings[1]",
        "allowed, by authorization.roles.agent.tools.allow"])
    assert explain(site, *asked, "--channel=C1", "--attribute=guest=true")[0] == 77
    assert explain(site, *asked)[1][0] == "denied, by authorization.default_role"
    assert "principals:delegate" in explain(site, *asked, "--channel=C1", "--role=agent")[1][-1]
    assert explain(site, "--role=", "--resource=sandbox")[0] == 125


@pytest.mark.parametrize("addition, warning", [
    ("    r: {tools: {allow: [exec]}}", "the tool 'exec' but not the sandbox"),
    ("    r: {sandbox: {allow: true}, tools: {allow: '*', deny: [shell]}}", "'exec' can start one"),
    ("    r: {sandbox: {allow: true}, tools: {allow: '*', deny: [bash]}}", "denying 'bash' binds"),
    ("    r: {sandbox: {allow: true}, routes: {allow: '*'}}", "approve its own jobs"),
    ("execution: {mode: kubernetes}", "profiles.default: no environment can serve it"),
    ("environments: {default: {driver: ssh}}", "safety.require_sandbox is true"),
    ("environments: {e: {driver: local}}\nprofiles: {p: {environment: e}}", "go to 'default'"),
    ("profiles: {p: {isolation: gvisor, workspaces: [/srv]}}", "Add 'local_locks: true'"),
])
def test_check_warns_of_contradictions(site, addition, warning):
    site.write(site.config, ROLES + addition)
    report = site.output("policy", "check")
    assert warning in report and "1 warning." in report


@pytest.mark.both_stores
def test_audit_filters_by_principal_outcome_and_time(site):
    site.serve(ROLES)
    fingerprint = site.listing("reload")[0]["policy"]
    agent, guest = site.token("agent"), site.token("guest")
    site.shell("echo early", token=agent)
    site.command("run", "--shell", "echo \x1b[2Jlate", token=guest)

    late, = site.listing("audit", "--outcome", "denied")
    assert (late["principal"], late["code"]) == ("guest", "authz.denied")
    assert late["policy"] == fingerprint
    assert site.listing("audit", "--principal", "agent")[-1]["summary"] == "echo early"
    assert late in site.listing("audit", "--since", late["at"])
    assert not site.listing("audit", "--since", late["at"], "--principal", "agent")
    assert not site.listing("audit", "--until", late["at"], "--principal", "guest")
    assert site.listing("audit", "--since", "1h") and not site.listing("audit", "--until", "1h")
    assert not site.listing("audit", "--principal", "' OR 1 = 1 --")
    assert "\x1b" not in site.output("audit")
    assert "2026-01-31" in site.command("audit", "--since", "yesterday").err


def test_audit_finds_a_record_behind_many_others(site):
    site.serve(ROLES, slots=0)
    site.command("run", "true", token="sg_wrong")
    site.output("audit")
    site.query("""
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT 50000)
        INSERT INTO audit SELECT NULL, 1e13, 'filler', '', '', '', n, 'allowed', '', '', '', '', '',
            '', 1, '' FROM numbers""")
    assert [record["code"] for record in site.listing("audit", "--outcome", "denied")] \
        == ["auth.invalid_token"]
    assert len(site.listing("audit", "--code", "auth.invalid_token")) == 1
    assert [int(record["summary"]) for record in site.listing(
        "audit", "--principal", "filler", "--limit", "1200")] == list(range(50000, 48800, -1))
