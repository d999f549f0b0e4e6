"""The configurations that deploy/ ships, and the Slurm script, which is only a shell script."""

import pytest

from support.product import BUILD, PATIENCE, PROJECT, ROLES


@pytest.mark.parametrize("folder", ["debian", "kubernetes"])
def test_the_configuration_passes_the_check(site, folder):
    site.write(site.config, (PROJECT / "deploy" / folder / "sandgate.yaml").read_text())
    assert site.command("policy", "check").returncode == 0


def test_the_worker_does_not_run_as_the_brokers_user():
    users = {line for unit in (PROJECT / "deploy/systemd").glob("*.service")
             for line in unit.read_text().splitlines() if line.startswith("User=")}
    assert users == {"User=sandgate", "User=sandgate-worker"}


def test_the_slurm_script_drains_on_its_signal_and_clears_its_scratch(site, deploy):
    site.serve(ROLES, slots=0)
    token = site.write("token", site.output("token", "create", "--name=node", "--worker=default"))
    node = site.write("node/.keep", "").parent
    script = site.spawn([PROJECT / "deploy/slurm/worker.sbatch", token], env={
        "PATH": f"{BUILD}:/usr/bin:/bin", "SANDGATE_BROKER": f"ipc://{site.state}/broker.sock",
        "SLURM_CPUS_PER_TASK": "2", "SLURM_TMPDIR": str(node)})
    site.shell("true")
    site.shell("echo held > file", "--sandbox=kept")
    assert list(node.glob("sandgate-*/**/file"))

    job = site.submit("echo started; sleep 1; echo finished")
    site.await_output(job, "started")
    script.terminate()
    assert script.wait(PATIENCE) == 0
    assert site.wait(job)["verdict"] == "ok"
    assert list(node.glob("sandgate-*")) == []
