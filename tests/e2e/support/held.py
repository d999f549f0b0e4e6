"""One held sandbox, used through the stock client."""

import time
import uuid

from support.product import wait_for

TICKER = "while :; do echo >> ticks; sleep 0.02; done"


def is_growing(path):
    """The host cannot see a process under gVisor, but it can see what that writes."""
    size = path.stat().st_size
    time.sleep(0.5)
    return path.stat().st_size > size


class Held:
    def __init__(self, site, token="", key=None):
        self.site = site
        self.key = key or uuid.uuid4().hex
        self.caller = site.caller(token)

    def call(self, method, **fields):
        return self.caller.call(f"Sandboxes/{method}", sandbox=self.key, **fields)

    def refusal(self, method, **fields):
        return self.caller.refusal(f"Sandboxes/{method}", sandbox=self.key, **fields)

    def run(self, text, **fields):
        return self.caller.call("Jobs/Run", sandbox=self.key, shell=text,
                                idempotency_key=uuid.uuid4().hex, **fields)

    def shell(self, text, **fields):
        result = self.run(text, **fields)
        assert result.verdict == "ok", result
        return result.stdout

    def submit(self, text, **fields):
        return self.caller.call("Jobs/Submit", sandbox=self.key, shell=text, **fields).job_id

    def result_of(self, job_id):
        return self.caller.read_all(job_id)[1]

    def await_file(self, name):
        self.shell(f"until [ -e {name} ]; do sleep 0.02; done")

    def watch_start(self, folder):
        """Starts a watch that outlasts this call, and waits until it has reported a change."""
        watch = self.call("WatchDir", path=folder, detached=True).job_id
        wait_for(lambda: self.shell(f"touch {folder}/seen") == ""
                 and b"seen" in self.site.command("logs", watch).stdout)

    def ticker_start(self):
        """Leaves a process that writes to a file without end, and gives that file on the host."""
        self.shell(f"{TICKER} & until [ -e ticks ]; do sleep 0.02; done")
        return next(self.site.state.glob("held/*/s_*/home/ticks"))

    @property
    def state(self):
        listed = self.caller.call("Sandboxes/List").sandboxes
        return next((item.state for item in listed if item.sandbox == self.key), None)


def folders_of(site):
    """The folders of the sandboxes on the site's workers, oldest first."""
    return sorted(site.state.glob("held/*/s_*"))
