"""A worker that runs nothing, to see what a broker started with --slots 0 sends to workers."""

from support.wire import schema


class Spy:
    def __init__(self, site, token="", worker_id="spy", slots=64, **fields):
        self.site = site
        self.worker_id = worker_id
        self.caller = site.caller(token)
        self.caller.call("Workers/RegisterWorker", protocol_version=2, worker_id=worker_id,
                         slots=slots, epoch=1, has_gvisor=site.isolation == "gvisor", **fields)

    def orders(self):
        return self.caller.call("Workers/Lease", worker_id=self.worker_id, epoch=1).orders

    @staticmethod
    def job_of(order):
        return schema().message("Job").FromString(order.start.job)

    def assert_heard_nothing(self):
        """Orders keep their order, so the owner's job comes first only if nothing else was sent."""
        self.site.caller().call("Jobs/Submit", argv=["sentinel"])
        assert [list(self.job_of(order).argv) for order in self.orders()] == [["sentinel"]]
