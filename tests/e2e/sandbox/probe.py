"""Runs inside a sandbox, tries everything once, and prints what it found as JSON."""

import ctypes
import errno
import json
import os
import socket
import sys

DESCRIPTORS = [fd for fd in range(1024) if os.path.lexists(f"/proc/self/fd/{fd}")]
LIBC = ctypes.CDLL(None, use_errno=True)
NAMESPACE_FLAGS = {"user": 0x10000000, "mnt": 0x20000, "pid": 0x20000000, "net": 0x40000000,
                   "ipc": 0x8000000, "uts": 0x4000000, "cgroup": 0x2000000}
CALLS = ("unshare setns mount umount2 pivot_root chroot fsopen fsmount move_mount open_tree "
         "mount_setattr clone3 bpf io_uring_setup add_key request_key keyctl perf_event_open "
         "userfaultfd init_module kexec_load open_by_handle_at sethostname reboot").split()
PTRACE_SEIZE = 0x4206


def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as failure:
        return errno.errorcode[failure.errno]
    return "ok"


def call(name, *arguments):
    number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name.encode())
    padded = [ctypes.c_long(value) for value in (*arguments, 0, 0, 0, 0, 0, 0)[:6]]
    return "ok" if LIBC.syscall(number, *padded) >= 0 else errno.errorcode[ctypes.get_errno()]


def read(path):
    with open(path) as file:
        return file.read()


def write(path):
    with open(path, "w") as file:
        file.write("x")


def loopback():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()


def rename_across():
    os.makedirs("one/two")
    os.rename("one/two", "two")


json.dump({
    "namespaces": {name: os.readlink(f"/proc/self/ns/{name}") for name in NAMESPACE_FLAGS
                   if os.path.lexists(f"/proc/self/ns/{name}")},
    "interfaces": [name for _, name in socket.if_nameindex()],
    "loopback": attempt(loopback),
    "listings": {path: sorted(os.listdir(path))
                 for path in ["/", "/etc", "/dev", "/tmp", "/dev/shm"]},
    "passwd": read("/etc/passwd"),
    "hosts": read("/etc/hosts"),
    "writes": {path: attempt(write, f"{path}/probe")
               for path in ["/", "/usr", "/etc", "/dev", "/sandbox", "/tmp", "/dev/shm"]},
    "proc_write": attempt(write, "/proc/self/comm"),
    "rename": attempt(rename_across),
    "mounts": [line.split()[1:4] for line in read("/proc/self/mounts").splitlines()],
    "host_paths": {path: os.path.lexists(path) for path in sys.argv[1:]},
    "processes": [int(name) for name in os.listdir("/proc") if name.isdigit()],
    "pid": os.getpid(),
    "cwd": os.getcwd(),
    "environment": dict(os.environ),
    "descriptors": DESCRIPTORS,
    "status": dict(line.split(":\t", 1) for line in read("/proc/self/status").splitlines()
                   if ":\t" in line),
    "cgroups": [line.split(":")[2] for line in read("/proc/self/cgroup").splitlines()],
    "calls": {name: call(name) for name in CALLS},
    "clones": {name: call("clone", flag | 17) for name, flag in NAMESPACE_FLAGS.items()},
    "sockets": {name: attempt(socket.socket, getattr(socket, name), socket.SOCK_DGRAM)
                for name in ["AF_VSOCK", "AF_PACKET", "AF_ALG"]},
    "trace_init": call("ptrace", PTRACE_SEIZE, 1),
    "init_memory": attempt(read, "/proc/1/environ"),
}, sys.stdout)
