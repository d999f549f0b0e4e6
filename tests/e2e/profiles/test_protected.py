"""No root lets a job at what Sandgate itself relies on."""

from support.product import BUILD, free_port, wait_for


def test_a_link_anywhere_on_the_way_to_the_configuration(site):
    site.define("{workspaces: [%s/alias/repo], access: development}" % site.home)
    (site.home / "real/repo").mkdir(parents=True)
    (site.home / "alias").symlink_to("real")
    (site.home / "real/repo/settings").symlink_to("../../project")
    site.output("policy", "confirm")
    assert "root_protected" in site.command(
        "policy", "confirm", "--config", "alias/repo/settings/sandgate.yaml").err


def test_its_own_programs(site):
    site.define("{mounts: [{path: %s, access: read_write_delete}]}" % BUILD)
    assert "root_protected" in site.command("policy", "confirm").err


def test_the_state_of_a_broker_beside_a_worker_that_has_its_own(site):
    site.write("apart/.keep", "")
    site.define("{mounts: [{path: ../apart}]}")
    site.output("policy", "confirm")
    broker = f"--broker=ipc://{site.home}/apart/state/broker.sock"
    assert "root_protected" in site.command("policy", "confirm", broker).err


def test_a_set_id_file_that_jobs_could_change_is_warned_of(site):
    site.define("{workspaces: [repo], access: development}")
    site.write("project/repo/deep/program", "").chmod(0o4755)
    assert "repo/deep/program" in site.command("policy", "confirm").err


def test_a_job_stops_if_its_profile_was_narrowed_while_its_broker_was_down(site):
    url = f"tcp://127.0.0.1:{free_port()}"
    site.write("project/repo/.keep", "")
    site.define("{workspaces: [repo], access: development, local_locks: true}\n"
                "listen: {nng: '%s'}" % url)
    site.output("policy", "confirm")
    broker = site.serve(slots=0)
    site.worker("--broker", url,
                token=site.output("token", "create", "--name=w", "--worker=default").strip())
    job_id = site.submit(f"touch {site.home}/project/repo/up; sleep 99")
    wait_for((site.home / "project/repo/up").exists)

    broker.kill()
    site.define("{}\nlisten: {nng: '%s'}" % url)
    site.serve(slots=0)
    assert site.wait(job_id)["error"]["code"] == "profile.narrowed"


def test_refused_destinations_past_the_bound_are_counted(site):
    site.define("{network: {mode: restricted}}")
    denied = site.result("--shell", "curl -so /dev/null 'http://host[1-40].invalid/'")[
        "network_denied"]
    assert [(entry["host"], entry["count"]) for entry in denied[30:]] \
        == [("host31.invalid", 1), ("*", 9)]
