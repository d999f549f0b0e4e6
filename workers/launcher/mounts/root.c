#include "workers/launcher/mounts/root.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/launcher/files/apt.h"
#include "workers/launcher/mounts/layer.h"
#include "workers/launcher/protocol/step.h"

/* The root is built on top of this folder, in our own mount namespace. Every host has the folder,
 * and the root needs nothing from it. Below, `path + 1` makes a path relative to it. */
#define STAGE "/tmp"
#define ETC_ENTRIES_MAX 100000

static const char *const runtime_paths[] = {SANDBOX_RUNTIME_PATHS};

static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};

static const char *const folders[] = {"/etc",     "/proc",    "/tmp",      "/var/tmp",
                                      "/dev/shm", "/dev/pts", SANDBOX_HOME};

static const struct {
    const char *path;
    const char *target;
} links[] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
    {"/dev/ptmx", "pts/ptmx"},
};

struct root_builder {
    const struct host *host;
    int etc_fd;
};

/* This comes first, because the folder may be under the stage. */
static int etc_open(void *context)
{
    struct root_builder *builder = context;

    builder->etc_fd = open_tree(AT_FDCWD, builder->host->etc_path, OPEN_TREE_CLONE | O_CLOEXEC);
    return errno_status(builder->etc_fd);
}

static int stage_mount(void *context)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("root", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return -errno;
    return errno_status(chdir(STAGE));
}

static int skeleton_make(void *context)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(folders); i++)
        status = folder_make(AT_FDCWD, folders[i] + 1, 0755);
    for (size_t i = 0; status == 0 && i < COUNT_OF(links); i++)
        status = errno_status(symlink(links[i].target, links[i].path + 1));
    return status;
}

/* Programs that keep private files in /tmp or /var/tmp check that root owns the folders above.
 * gVisor would show ours as nobody's, because its root is not the launcher's. */
static int skeleton_give(void *context)
{
    const struct host *host = ((struct root_builder *)context)->host;
    unsigned owner = user_map_runsc_id(&host->users);

    if (host->layout->gvisor == NULL)
        return 0;
    return errno_status(chown(".", owner, owner) < 0 ? -1 : chown("var", owner, owner));
}

/* The kernel does the copying, because a held sandbox would keep our buffer's memory for as long as
 * it lives. */
static int file_copy(int from_folder_fd, const char *name, const char *path,
                     const struct stat *facts)
{
    AUTO_FD int from_fd = openat(from_folder_fd, name, O_RDONLY | O_CLOEXEC);
    AUTO_FD int to_fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, facts->st_mode);

    return from_fd < 0 || to_fd < 0 ? errno_status(-1)
                                    : fd_copy_sparse(from_fd, to_fd, (uint64_t)facts->st_size);
}

static int link_copy(int from_folder_fd, const char *name, const char *path)
{
    char target[PATH_MAX] = "";

    if (readlinkat(from_folder_fd, name, target, sizeof(target) - 1) < 0)
        return errno_status(-1);
    return errno_status(symlink(target, path));
}

static int etc_copy(int etc_fd, const char *name)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *path = path_join("etc", name, arena);
    struct string_list names = {0};
    struct stat facts;

    if (fstatat(etc_fd, name, &facts, AT_SYMLINK_NOFOLLOW) < 0)
        return errno_status(-1);
    if (S_ISREG(facts.st_mode))
        return file_copy(etc_fd, name, path, &facts);
    if (S_ISLNK(facts.st_mode))
        return link_copy(etc_fd, name, path);

    int status = folder_make(AT_FDCWD, path, 0755);
    if (status == 0)
        status = folder_list(etc_fd, name, arena, ETC_ENTRIES_MAX, &names.items, &names.count);
    for (size_t i = 0; status == 0 && i < names.count; i++)
        status = etc_copy(etc_fd, path_join(name, names.items[i], arena));
    return status;
}

static bool layout_adds_to_etc(const PbLayout *layout)
{
    bool adds = false;

    for (size_t i = 0; i < layout->n_roots; i++)
        adds |= path_is_within(layout->roots[i]->path, "/etc");
    for (size_t i = 0; i < layout->n_links; i++)
        adds |= path_is_within(layout->links[i]->path, "/etc");
    return adds;
}

/* A profile's folder in /etc needs a mount point, which cannot be made in the shared snapshot. Such
 * a root gets a copy of the snapshot. */
static int etc_share(void *context)
{
    const struct root_builder *builder = context;

    if (layout_adds_to_etc(builder->host->layout))
        return etc_copy(builder->etc_fd, ".");
    if (move_mount(builder->etc_fd, "", AT_FDCWD, "etc", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return -errno;
    return errno_status(mount(NULL, "etc", NULL, MS_PRIVATE, NULL));
}

static int path_share(const char *path)
{
    struct mount_attr restricted = {.attr_set = MOUNT_ATTR_NODEV};
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat facts;

    if (real == NULL || stat(real, &facts) < 0 || !(facts.st_mode & S_IROTH))
        return 0;
    /* On most hosts, folders such as /bin are links into /usr. */
    if (strchr(path + 1, '/') == NULL && text_starts_with(real, "/usr/"))
        return errno_status(symlink(real, path + 1));

    int status = folder_make(AT_FDCWD, path + 1, 0755);
    if (status < 0)
        return status;
    if (mount(path, path + 1, NULL, MS_BIND | MS_REC, NULL) < 0)
        return -errno;
    return errno_status(
        mount_setattr(AT_FDCWD, path + 1, AT_RECURSIVE, &restricted, sizeof(restricted)));
}

static int runtime_share(void *context)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(runtime_paths); i++)
        status = path_share(runtime_paths[i]);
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

    if (real == NULL || stat(real, &outside) < 0 || stat(real + 1, &inside) < 0)
        return 0;
    /* What the root has at that path may be something else. In /etc it would be a copy. */
    if (!text_starts_with(real, "/etc/") &&
        (inside.st_dev != outside.st_dev || inside.st_ino != outside.st_ino))
        return 0;
    if (S_ISDIR(inside.st_mode))
        return errno_status(mount("hidden", real + 1, "tmpfs", 0, "mode=0"));
    return errno_status(mount("/dev/null", real + 1, NULL, MS_BIND, NULL));
}

static int secrets_hide(void *context)
{
    const struct host *host = ((const struct root_builder *)context)->host;
    int status = 0;

    for (char *const *path = host->hidden_paths; status == 0 && *path != NULL; path++)
        status = path_hide(*path);
    return status;
}

static int image_prepare(void *context)
{
    const struct host *host = ((const struct root_builder *)context)->host;

    if (host->layout->image == NULL)
        return 0;

    int status = host->users.other_count == 0 ? apt_config_create() : 0;
    return status < 0 ? status : layer_prepare(host->layout);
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
    {"open the copy of /etc", etc_open},
    {"mount the root", stage_mount},
    {"write the root's files", skeleton_make},
    {"give the root to gVisor's root user", skeleton_give},
    {"share the packages' settings", etc_share},
    {"share the runtime folders", runtime_share},
    {"share the devices", devices_share},
    {"mount the terminals", terminals_mount},
    {"hide the state folder", secrets_hide},
    {"make room for the image", image_prepare},
    {"make the root read-only", root_seal},
    {"mount /proc", proc_mount},
    {"leave the host's root", root_switch},
    {0},
};

static const struct step image_steps[] = {
    {"mount the root", stage_mount},
    {"write the root's files", skeleton_make},
    {"make room for the image", image_prepare},
    {"share the devices", devices_share},
    {"mount the terminals", terminals_mount},
    {"make the root read-only", root_seal},
    {"mount /proc", proc_mount},
    {"leave the host's root", root_switch},
    {0},
};

int root_enter(const struct host *host, struct failure *failure)
{
    struct root_builder builder = {host, -1};
    const PbLayoutImage *image = host->layout->image;
    int status = steps_perform(image != NULL && !image->uses_host_programs ? image_steps : steps,
                               &builder, failure);

    fd_release(&builder.etc_fd);
    return status;
}

int root_set_writable(bool is_writable)
{
    struct mount_attr change = {
        .attr_set = is_writable ? 0 : MOUNT_ATTR_RDONLY,
        .attr_clr = is_writable ? MOUNT_ATTR_RDONLY : 0,
    };

    return errno_status(mount_setattr(AT_FDCWD, "/", 0, &change, sizeof(change)));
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
