"""Reads the log of calls that calls.h describes."""

import os

FOUND, OPENED, MISSED, LISTED, CREATED, CHANGED, VARIABLE, RANDOM = b"FOMLCWVR"
KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")
RANDOM_DEVICES = {"/dev/random", "/dev/urandom"}


class Calls:
    def __init__(self, log: bytes) -> None:
        self.records = log.split(b"\0")[:-1]

    def texts(self, *kinds: int) -> "list[bytes]":
        return [record[1:] for record in self.records if record[0] in kinds]

    def paths(self, *kinds: int) -> "set[str]":
        """Leave out what the kernel makes up, and bytecode, which only mirrors its source."""
        paths = {os.path.abspath(os.fsdecode(text)) for text in set(self.texts(*kinds))}
        return {path for path in paths if "/__pycache__" not in path
                and (path.startswith("/dev/shm") or not (path + "/").startswith(KERNEL_FOLDERS))}

    def draws(self) -> "list[bytes]":
        """Return the random bytes of each draw, in order. They are empty where they are unknown."""
        devices = RANDOM_DEVICES & set(map(os.fsdecode, self.texts(OPENED, CHANGED)))
        return [bytes.fromhex(text.decode()) for text in self.texts(RANDOM)] + [b""] * len(devices)
