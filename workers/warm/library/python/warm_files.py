"""Finds the files that a snapshot depends on, and carries those that its imports have made."""

import os
import stat
import sys
# This is called during a job's imports, when its tests may have put a mock in `os`.
from os import listdir

from warm_calls import CHANGED, CREATED, FOUND, LISTED, MISSED, OPENED, Calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Container

MADE_BYTES_MAX = 4 << 20
# Everything that a sandbox can write is in the same file system as this folder.
SCRATCH = "/dev/shm"
CODE_FOLDER = "/sandbox"
# A job that brings files to any other folder starts cold.
JOB_FOLDERS = tuple({folder.rstrip("/") + "/" for folder in (os.getcwd(), CODE_FOLDER, "/tmp")})

# The folders of the search path that a job's files can be in, each with the names that it has now.
search_folders: "dict[str, set[str]]" = {}
# The same for the folders that a module has listed for a purpose of its own.
listed_folders: "dict[str, set[str]]" = {}
# What the imports have made, parents first. Each has its mode and its content.
made: "dict[str, tuple[int, bytes]]" = {}


def is_in_job_folder(path: str) -> bool:
    return (path + "/").startswith(JOB_FOLDERS)


def can_take_job_files(folder: str) -> bool:
    return is_in_job_folder(folder) and (not os.path.exists(folder) or os.access(folder, os.W_OK))


def listing(folder: str) -> "set[str]":
    try:
        return set(listdir(folder))
    except OSError:
        return set()


def is_shadowed(modules: "Container[str]") -> bool:
    """Whether a file that the job has brought or made could be imported as one of the modules."""
    for folder, known in search_folders.items():
        try:
            entries = set(listdir(folder)) - known
        except NotADirectoryError:
            return True  # It may be an archive of modules.
        except OSError:
            continue
        for entry in entries:
            if entry.partition(".")[0] in modules and (
                    "." not in entry or entry.endswith((".py", ".pyc", ".so"))):
                return True
    return False


def has_other_listings() -> bool:
    return any(listing(folder) != known for folder, known in listed_folders.items())


def count_free_inodes() -> int:
    """On an image, the first change in a folder copies the folder, so that is done here first."""
    for folder in ".", os.path.expanduser("~"), "/tmp":
        if os.access(folder, os.W_OK) and os.stat(folder).st_uid == os.getuid():
            os.utime(folder)
    return os.statvfs(SCRATCH).f_ffree


def keep_made(calls: Calls, free_inodes: int) -> None:
    """Keep what the imports have made, such as Matplotlib's list of fonts."""
    created = calls.paths(CREATED)
    # A program that a module runs may add to a new folder, and its calls are not in the log.
    paths = {*filter(os.path.lexists, created),
             *(os.path.join(folder, name) for top in created
               for folder, folders, files in os.walk(top) for name in folders + files)}
    if calls.paths(CHANGED) - created or free_inodes - os.statvfs(SCRATCH).f_ffree != len(paths):
        raise RuntimeError("a module changes or moves a file when it is imported")
    if sum(os.lstat(path).st_size for path in paths) > MADE_BYTES_MAX:
        raise RuntimeError("a module writes over 4 MiB when it is imported")
    # A folder lists its files in the order of their making, which their inodes' numbers give.
    for path in sorted(paths, key=lambda path: (path.count("/"), os.lstat(path).st_ino)):
        made[path] = os.lstat(path).st_mode, content_of(path)


def content_of(path: str) -> bytes:
    if os.path.islink(path):
        return os.readlink(os.fsencode(path))
    if os.path.isdir(path):
        return b""
    if not os.path.isfile(path):
        raise RuntimeError("a module makes a pipe or a socket when it is imported")
    with open(path, "rb") as file:
        return file.read()


def make(path: str, mode: int, content: bytes) -> None:
    if stat.S_ISLNK(mode):
        os.symlink(content, os.fsencode(path))
        return
    if stat.S_ISDIR(mode):
        os.mkdir(path)
    else:
        with open(path, "xb") as file:
            file.write(content)
    os.chmod(path, stat.S_IMODE(mode))


def remake() -> bool:
    """Make those files in the job's sandbox, where all are absent. If that fails, leave none."""
    try:
        for path, (mode, content) in made.items():
            make(path, mode, content)
    except OSError:
        for path in filter(os.path.lexists, reversed(made)):
            (os.rmdir if stat.S_ISDIR(made[path][0]) else os.remove)(path)
        return False
    return True


def is_scratch(path: str) -> bool:
    return os.path.exists(path) and os.stat(path).st_dev == os.stat(SCRATCH).st_dev


def note_folders(calls: Calls) -> None:
    """Note what a sandbox has in those folders before a job's files come, and before `remake`."""
    created = {*calls.paths(CREATED), *made}
    searched = {os.path.abspath(folder) for folder in sys.path}
    listed = calls.paths(LISTED) | {path for path in calls.paths(OPENED) - searched
                                    if os.path.isdir(path) and is_scratch(path)}
    for folders, paths in (search_folders, searched), (listed_folders, listed):
        for folder in filter(can_take_job_files, paths):
            folders[folder] = {name for name in listing(folder)
                               if os.path.join(folder, name) not in created}
    # Python would remember that a folder is missing, although a job may bring it.
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None and os.path.abspath(folder) in search_folders:
            del sys.path_importer_cache[folder]


def mount_points() -> "tuple[str, ...]":
    """Return all but the root, each with a slash at its end. The kernel escapes a few bytes."""
    with open("/proc/self/mountinfo", "rb") as file:
        points = {os.fsdecode(line.split(b" ")[4]) for line in file}
    for character in " \t\n\\":
        points = {point.replace(f"\\{ord(character):03o}", character) for point in points}
    return tuple(point + "/" for point in points - {"/"})


def is_from_worker(path: str) -> bool:
    """The job's code is empty here, and the worker has already compared the runners' modules."""
    folder, name = os.path.split(path)
    return folder == CODE_FOLDER and (name.startswith("sandgate_") or os.path.getsize(path) == 0)


def dependencies(calls: Calls) -> "tuple[set[str], set[str]]":
    """Return the paths that must stay the same, and those that must stay absent."""
    # The root is an image or is empty, so only a job's own files can change it.
    changeable = mount_points() + JOB_FOLDERS

    def can_change(path: str) -> bool:
        return any((one + "/").startswith(changeable) for one in (path, os.path.realpath(path)))

    found = calls.paths(FOUND) | {sys.executable, os.path.abspath(sys.argv[0])}
    read = calls.paths(OPENED, LISTED) | set(filter(os.path.isfile, found))
    read -= {*search_folders, *listed_folders, *calls.paths(CREATED), *made}
    present = {path for path in filter(os.path.exists, read)
               if can_change(path) and not is_from_worker(path)}
    # A folder of the search path may appear, since `is_shadowed` looks into it.
    absent = set(filter(can_change, calls.paths(MISSED) - set(search_folders)))
    # A file cannot appear in a folder that stays the same.
    return present, {path for path in absent if os.path.dirname(path) not in present} | set(made)
