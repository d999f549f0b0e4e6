"""Held sandboxes through the command line."""

import hashlib
import os
import pty
import select
import socket
import subprocess
import termios
import urllib.request

import pytest

from support.held import folders_of
from support.product import IS_SANITIZED, PATIENCE, descendants, peak_mib, wait_for

CALCULATOR = "def add(a, b):\n    return a - b\n"
TEST = "from calculator import add\nassert add(2, 2) == 4\n"
GIT = "git -c user.name=test -c user.email=test@example.com"


def forward(site, key, port):
    process = site.start("sandbox", "forward", key, f"0:{port}")
    return process, ("127.0.0.1", int(process.stdout.readline().split(b":")[1]))


def test_an_agents_day(account_site):
    site = account_site
    site.serve(slots=0)
    worker = site.worker()
    site.write("repo/calculator.py", CALCULATOR)
    site.write("repo/check.py", TEST)
    site.spawn(["sh", "-c", f"cd repo; git init -q; git add .; {GIT} commit -qm first"]).wait()

    def inside(text):
        return site.shell(text, "--sandbox", "day")

    wait_for(lambda: site.command("sandbox", "acquire", "day").returncode == 0)
    site.output("cp", "repo", "day:")
    inside("echo '<h1>Sums</h1>' > repo/index.html")
    failed = site.command("run", "--sandbox", "day", "--cwd", "repo", "--", "python3", "check.py")
    assert (failed.returncode, "AssertionError" in failed.err) == (1, True)
    inside("cd repo; sed -i 's/a - b/a + b/' calculator.py; rm -r __pycache__; python3 check.py"
           f" && git add . && {GIT} commit -qm fix")

    server = site.submit("python3 -m http.server -b 127.0.0.1 -d repo 8000", "--sandbox", "day",
                         "--background")
    site.await_output(server, "Serving")
    _, (host, port) = forward(site, "day", 8000)
    assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{host}:{port}/").read() == b"<h1>Sums</h1>\n"

    assert site.output("sandbox", "checkpoint", "day") == "1\n"
    assert inside("rm -rf /sandbox/* /sandbox/.[a-z]*; ls -A") == ""
    site.output("sandbox", "restore", "day")
    assert site.wait(server)["verdict"] == "cancelled"

    worker.kill()
    site.worker()
    assert inside("cd repo; python3 check.py; git fsck; git log --format=%s") == "fix\nfirst\n"
    site.output("cp", "day:repo", "back")
    assert (site.home / "back/calculator.py").read_text() == CALCULATOR.replace("-", "+")
    assert [item["sandbox"] for item in site.listing("sandbox", "list")] == ["day"]

    site.output("sandbox", "release", "day")
    wait_for(lambda: not folders_of(site))


@pytest.mark.parametrize("source, destination, made", [
    ("k:a/f", "g", "g"), ("k:a/f", ".", "f"), ("k:a/f", "new/", "new/f"), ("k:a", "b", "b/f"),
    ("k:a/", ".", "a/f"), ("k:/sandbox/a", "x/y", "x/y/f"), ("k:", "all", "all/a/f"),
])
def test_where_a_copy_lands(site, source, destination, made):
    site.serve()
    site.write("local", "old")
    site.output("cp", "local", "k:a/f")
    site.write("local", "text")
    site.output("cp", "local", "k:a/f")
    site.output("cp", source, destination)
    assert (site.home / made).read_text() == "text"


def test_mistakes_in_a_copy(shared):
    missing = shared.command("cp", "mistakes:nothing", ".")
    assert (missing.returncode, "No such file" in missing.err) == (1, True)
    assert "KEY:PATH" in shared.command("cp", "a", "b").err
    assert "is empty" in shared.command("run", "--sandbox", "", "--", "true").err


def test_with_no_broker_a_held_sandbox_says_to_start_one(site):
    assert "sandgate serve" in site.command("run", "--sandbox", "k", "--", "true").err


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer keeps freed memory")
def test_a_gibibyte_goes_in_and_out_in_little_memory(site):
    broker = site.serve()
    digest = hashlib.sha256()
    block = os.urandom(1 << 20)
    with (site.home / "large").open("wb") as large:
        for number in range(1024):
            part = number.to_bytes(4, "big") + block[4:]
            digest.update(part)
            large.write(part)

    terminal, far_end = pty.openpty()
    assert site.start("cp", "large", "k:", stderr=far_end).wait(PATIENCE) == 0
    assert b"of 1024.0 MiB" in os.read(terminal, 65536)
    (site.home / "large").unlink()
    site.output("cp", "k:large", "back")
    assert subprocess.check_output(["sha256sum", site.home / "back"], text=True).split()[0] \
        == digest.hexdigest()
    assert max(peak_mib(broker.pid), peak_mib(descendants(broker.pid)[0])) < 100


def test_a_forwarded_connection_carries_much_both_ways_and_a_closed_port_is_explained(site):
    site.serve()
    echo = ("import socket\nserver = socket.create_server(('127.0.0.1', 7007))\nprint('up')\n"
            "while True:\n  peer = server.accept()[0]\n"
            "  data = peer.makefile('rb').read()\n  peer.sendall(data[::-1])\n  peer.close()")
    site.write("echo.py", echo)
    job_id = site.output("submit", "--sandbox", "k", "--background", "--lang", "python", "echo.py")
    site.await_output(job_id.strip(), "up")

    data = os.urandom(20 << 20)
    process, address = forward(site, "k", 7007)
    with socket.create_connection(address) as peer:
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        assert peer.makefile("rb").read() == data[::-1]
    with socket.create_connection(address):
        process.terminate()
        assert process.wait(PATIENCE) == 143

    process, address = forward(site, "k", 9)
    with socket.create_connection(address) as peer, pytest.raises(ConnectionResetError):
        peer.recv(1)
    assert b"accepts connections on port 9" in process.stderr.readline()


class Screen:
    """A user's terminal, with a command running on it."""

    def __init__(self, site, *arguments):
        self.fd, self.far_end = pty.openpty()
        termios.tcsetwinsize(self.fd, (30, 100))
        self.modes = termios.tcgetattr(self.far_end)
        self.process = site.spawn(["setsid", "--ctty", site.programs / "sandgate", *arguments],
                                  stdin=self.far_end, stdout=self.far_end, env={"TERM": "xterm"})

    def type(self, keys, awaited):
        seen = b""
        os.write(self.fd, keys)
        while awaited not in seen:
            assert select.select([self.fd], [], [], PATIENCE)[0], seen
            seen += os.read(self.fd, 65536)


def test_vi_ctrl_c_and_resizing_work_on_a_terminal(account_site):
    site = account_site
    site.serve()
    screen = Screen(site, "run", "--tty", "--sandbox", "k", "--", "bash", "--norc")
    screen.type(b"", b"$ ")
    # Before each prompt, Readline reads the size and sets it again, which could undo our change.
    screen.type(b'PS1="$(stty size < /dev/tty) $ "\r', b"30 100 $ ")
    termios.tcsetwinsize(screen.fd, (40, 120))
    screen.type(b"until stty size | grep ^40; do sleep 0.05; done\r", b"40 120")

    screen.type(b"sh -c 'echo $((6 * 7)); exec sleep 99'\r", b"42")
    screen.type(b"\x03", b"$ ")
    screen.type(b"echo status $?\r", b"status 130")

    screen.type(b"vi note; echo left$?\r", b"~")
    screen.type(b"ihello\x1b", b"hello")
    screen.type(b":wq\r", b"left0")
    screen.type(b"exit 7\r", b"exit")
    assert screen.process.wait(PATIENCE) == 7
    assert termios.tcgetattr(screen.far_end) == screen.modes
    assert site.shell("cat note", "--sandbox", "k") == "hello\n"


def test_an_empty_write_to_a_terminal_returns(served):
    done = served.command("run", "--tty", "--timeout=30s", "--", "python3", "-c",
                          "import os; print(os.write(1, b''), os.write(2, b'')); 1 / 0")
    assert done.out.startswith("0 0\r\n") and "ZeroDivisionError" in done.out

    done = served.command("run", "--tty", "--timeout=30s", "--", "python3", "-c", """if True:
        import os, socket
        for fd in (1, os.dup(1), os.openpty()[1]):
            assert os.write(fd, b"") == os.writev(fd, [b"", b""]) == 0
        sender, receiver = socket.socketpair(type=socket.SOCK_DGRAM)
        os.write(sender.fileno(), b"")
        os.writev(sender.fileno(), [b"", b"next"])
        print(receiver.recv(9), receiver.recv(9))""")
    assert done.out == "b'' b'next'\r\n"


def test_an_empty_write_to_a_terminals_master_side_returns(served):
    assert served.shell("python3 -c 'import os; print(os.write(os.openpty()[0], b\"\"))'") == "0\n"


def test_a_sandbox_that_is_used_once_can_have_a_terminal_too(served):
    done = served.command("run", "--tty", "--shell", "test -t 0 && wc -c; seq 20000 >&2",
                          stdin=b"ab")
    assert done.out == "ab2\r\n" + "".join(f"{n}\r\n" for n in range(1, 20001))
