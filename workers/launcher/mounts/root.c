#include "workers/launcher/mounts/root.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "workers/launcher/mounts/layer.h"
#include "workers/launcher/protocol/step.h"

/* The root is built on top of this folder, in our own mount namespace. Every host has the folder,
 * and the root needs nothing from it. Below, `path + 1` makes a path relative to it. */
#define STAGE "/tmp"
#define COPY_BYTES_MAX (16 * MIB)
#define ETC_ENTRIES_MAX 100000

#define STRINGIFY(value) #value
#define TEXT_OF(value) STRINGIFY(value)
#define USER_ID TEXT_OF(SANDBOX_USER_ID)

/* These are shown read-only, if the host has them. */
static const char *const shared_paths[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc/ld.so.cache",
    "/etc/alternatives",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/os-release",
    "/etc/protocols",
    "/etc/services",
};

/* The entries of /etc that start with one of these are shown too. */
static const char *const shared_prefixes[] = {"java", "python3"};

static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};

static const char *const folders[] = {"/etc",     "/proc",    "/tmp",
                                      "/dev/shm", "/dev/pts", SANDBOX_HOME};

struct made_up {
    const char *path;
    const char *text;
};

static const struct made_up links[] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
    {"/etc/mtab", "/proc/self/mounts"}, {"/dev/ptmx", "pts/ptmx"},
};

static const struct made_up files[] = {
    {"/etc/passwd", SANDBOX_NAME ":x:" USER_ID ":" USER_ID "::" SANDBOX_HOME ":/bin/sh\n"
                                 "nobody:x:65534:65534::/:/bin/false\n"},
    {"/etc/group", SANDBOX_NAME ":x:" USER_ID ":\nnogroup:x:65534:\n"},
    {"/etc/hosts", ROOT_HOSTS_TEXT},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"},
};

static int stage_mount(void *context)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("root", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return -errno;
    return errno_status(chdir(STAGE));
}

static int made_up_write(void *context)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(folders); i++)
        status = folder_make(AT_FDCWD, folders[i] + 1, 0755);
    for (size_t i = 0; status == 0 && i < COUNT_OF(links); i++)
        status = errno_status(symlink(links[i].text, links[i].path + 1));
    for (size_t i = 0; status == 0 && i < COUNT_OF(files); i++)
        status =
            file_create(AT_FDCWD, files[i].path + 1, 0644, files[i].text, strlen(files[i].text));
    return status;
}

static int folder_share(const char *path)
{
    struct mount_attr restricted = {.attr_set = MOUNT_ATTR_NODEV};

    if (mkdir(path + 1, 0755) < 0 || mount(path, path + 1, NULL, MS_BIND | MS_REC, NULL) < 0)
        return -errno;
    return errno_status(
        mount_setattr(AT_FDCWD, path + 1, AT_RECURSIVE, &restricted, sizeof(restricted)));
}

/* Single files are copied and not mounted, because each mount makes every sandbox slower to build.
 * The kernel does the copying, because a held sandbox would keep our buffer's memory for as long as
 * it lives. */
static int file_share(const char *path)
{
    AUTO_FD int from_fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat facts;

    if (from_fd < 0 || fstat(from_fd, &facts) < 0)
        return errno_status(-1);
    if (facts.st_size > (off_t)COPY_BYTES_MAX)
        return -EFBIG;

    AUTO_FD int to_fd = open(path + 1, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return to_fd < 0 ? -errno : fd_copy_sparse(from_fd, to_fd, (uint64_t)facts.st_size);
}

static int path_share(const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat facts;

    if (real == NULL || stat(real, &facts) < 0 || !(facts.st_mode & S_IROTH))
        return 0;
    int status = folder_make_parents(AT_FDCWD, path + 1, 0755);
    if (status < 0)
        return status;

    if (!text_equal(real, path) && text_starts_with(real, "/usr/"))
        return errno_status(symlink(real, path + 1));
    return S_ISDIR(facts.st_mode) ? folder_share(path) : file_share(path);
}

static int runtime_share(void *context)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(shared_paths); i++)
        status = path_share(shared_paths[i]);
    return status;
}

static int runtime_settings_share(void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char **names = NULL;
    size_t count = 0;

    int status = folder_list(AT_FDCWD, "/etc", arena, ETC_ENTRIES_MAX, &names, &count);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; status == 0 && j < COUNT_OF(shared_prefixes); j++)
            if (text_starts_with(names[i], shared_prefixes[j]))
                status = path_share(arena_format(arena, "/etc/%s", names[i]));
    return status;
}

/* The device is checked first. If the host's /dev/null has become a regular file, it holds whatever
 * the host's programs discarded. */
static int device_share(const char *path)
{
    struct stat facts;
    int status = file_create(AT_FDCWD, path + 1, 0666, "", 0);

    if (status < 0)
        return status;
    if (mount(path, path + 1, NULL, MS_BIND, NULL) < 0 || stat(path + 1, &facts) < 0)
        return -errno;
    return S_ISCHR(facts.st_mode) ? 0 : -ENODEV;
}

static int devices_share(void *context)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(devices); i++)
        status = device_share(devices[i]);
    return status;
}

/* A pseudo-terminal exists only while it is open, so one executor's sandboxes can use this mount
 * one after another. */
static int terminals_mount(void *context)
{
    return errno_status(mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
                              "mode=666,ptmxmode=666,max=64"));
}

static int path_hide(const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat outside;
    struct stat inside;

    if (real == NULL || stat(real, &outside) < 0 || stat(real + 1, &inside) < 0 ||
        inside.st_dev != outside.st_dev || inside.st_ino != outside.st_ino)
        return 0;
    if (S_ISDIR(inside.st_mode))
        return errno_status(mount("hidden", real + 1, "tmpfs", 0, "mode=0"));
    return errno_status(mount("/dev/null", real + 1, NULL, MS_BIND, NULL));
}

static int secrets_hide(void *context)
{
    int status = 0;

    for (char *const *path = context; status == 0 && *path != NULL; path++)
        status = path_hide(*path);
    return status;
}

static int root_seal(void *context)
{
    struct mount_attr sealed = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};

    return errno_status(mount_setattr(AT_FDCWD, ".", AT_RECURSIVE, &sealed, sizeof(sealed)));
}

/* The kernel lets a namespace mount a new /proc only if it can already see a complete one. So this
 * is mounted before the host's root is detached, and it stays beneath the /proc that each sandbox
 * mounts. */
static int proc_mount(void *context)
{
    return errno_status(mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL));
}

int root_switch(void *context)
{
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return -errno;
    return errno_status(chdir("/"));
}

static const struct step steps[] = {
    {"mount the root", stage_mount},
    {"write the root's files", made_up_write},
    {"share the runtime folders", runtime_share},
    {"share the runtimes' settings", runtime_settings_share},
    {"share the devices", devices_share},
    {"mount the terminals", terminals_mount},
    {"hide the state folder", secrets_hide},
    {"make the root read-only", root_seal},
    {"mount /proc", proc_mount},
    {"leave the host's root", root_switch},
    {0},
};

static const struct step image_steps[] = {
    {"mount the root", stage_mount},
    {"write the root's files", made_up_write},
    {"make room for the image", layer_prepare},
    {"share the devices", devices_share},
    {"mount the terminals", terminals_mount},
    {"make the root read-only", root_seal},
    {"mount /proc", proc_mount},
    {"leave the host's root", root_switch},
    {0},
};

int root_enter(char *const *hidden_paths, bool is_for_image, struct failure *failure)
{
    return steps_perform(is_for_image ? image_steps : steps, (void *)hidden_paths, failure);
}

int root_cover_proc(void *context)
{
    return errno_status(mount("proc", "/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
                              "hidepid=ptraceable"));
}

int root_name_host(void *context)
{
    return errno_status(sethostname(SANDBOX_NAME, strlen(SANDBOX_NAME)));
}
