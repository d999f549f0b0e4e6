"""The options of a test run, and its last line."""


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long forms of tests too")
    parser.addoption("--soak", action="store_true", help="run the soak for half an hour too")
    parser.addoption("--seed", type=int, default=1, help="for the seeded tests")
    parser.addoption("--vm", action="store_true", help="run the sandbox tests under QEMU too")
    parser.addoption("--deploy", action="store_true", help="run the slow tests of deploy/ too")
    parser.addoption("--gvisor", action="store_true",
                     help="run all the chosen tests under gVisor, and only there")
    parser.addoption("--one-account", action="store_true",
                     help="as root, do not repeat the sandbox tests as an ordinary user")


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is not None and not hasattr(config, "workerinput"):
        count = {name: len(reports) for name, reports in reporter.stats.items()}
        failed = count.get("failed", 0) + count.get("error", 0)
        print(f"{count.get('passed', 0)} passed, {failed} failed, "
              f"{count.get('skipped', 0)} skipped")
