#include "workers/launcher/gvisor/runsc_root.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "workers/launcher/mounts/bind_mounts.h"
#include "workers/launcher/mounts/layer.h"
#include "workers/launcher/mounts/root.h"
#include "workers/launcher/mounts/views.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/confine.h"

/* The root is built on top of this folder, which every sandbox's tree has. Below, `path + 1` makes
 * a path relative to it. */
#define STAGE "/dev/pts"
#define MEMINFO_PATH RUNSC_STATE_PATH "/meminfo"
/* A namespace may mount a new /proc only if it has one with nothing on top of it. */
#define WHOLE_PROC_PATH "/.proc"

#define PROC_FLAGS (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define NAMESPACES (CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

enum part {
    PART_RUNSC,
    PART_SIDECARS,
    PART_NULL,
    PART_SAVING,
    PART_VIEW,
    PART_COUNT
};

/* The parts that only runsc may have are covered before the sandbox's tree is taken. */
static const struct {
    const char *source;
    const char *path;
    bool is_file;
    bool is_optional;
} parts[PART_COUNT] = {
    [PART_RUNSC] = {GVISOR_RUNSC_PATH, RUNSC_PATH, true},
    [PART_SIDECARS] = {GVISOR_SIDECARS_PATH, RUNSC_SIDECARS_PATH, .is_optional = true},
    [PART_NULL] = {"/dev/null", "/dev/null", true},
    [PART_SAVING] = {GVISOR_SAVING_PATH, RUNSC_SAVING_PATH, .is_optional = true},
    [PART_VIEW] = {"/", BUNDLE_VIEW_PATH},
};

struct builder {
    struct runsc_root *root;
    int part_fds[PART_COUNT];
};

static const struct host *host_of(void *context)
{
    return ((struct builder *)context)->root->host;
}

static int image_root_become(void *context)
{
    return host_of(context)->layout->image != NULL ? user_assume(host_of(context)) : 0;
}

/* On an image this is the only /proc that is left. If it were read-only, the later ones would have
 * to be too. */
static int proc_cover(void *context)
{
    return errno_status(mount("proc", "/proc", "proc", PROC_FLAGS, NULL));
}

static int scratch_cover(void *context)
{
    const PbLayoutImage *image = host_of(context)->layout->image;
    int status = scratch_attach(((struct builder *)context)->root->scratch);

    return status < 0 || image == NULL ? status : layer_enter(image);
}

static int folders_attach(void *context)
{
    int status = bind_mounts_keep_in_view(host_of(context)->layout, scratch_cover, context);

    return status < 0 ? status : views_attach(host_of(context));
}

static int bundle_prepare(void *context)
{
    struct runsc_root *root = ((struct builder *)context)->root;

    root->bundle = bundle_make(root->host->layout, root->hold, root->arena);
    return 0;
}

static int folder_cover(const char *path)
{
    return errno_status(mount("hidden", path, "tmpfs", MS_RDONLY, "mode=555"));
}

/* runsc mounts the tree's top again with flags of its own choice, which the kernel allows only if
 * these two are clear. gVisor obeys no set-id bit, and opens no device of the host. */
static int view_prepare(bool is_held)
{
    struct mount_attr unlocked = {.attr_clr = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    int status = folder_cover("/proc");

    if (status == 0 && is_held)
        status = folder_cover(GVISOR_SAVING_PATH);
    return status < 0 ? status
                      : errno_status(mount_setattr(AT_FDCWD, "/", 0, &unlocked, sizeof(unlocked)));
}

static int parts_clone(void *context)
{
    struct builder *builder = context;
    bool is_held = builder->root->hold != NULL;
    int status = 0;

    for (enum part part = 0; status == 0 && part < PART_COUNT; part++) {
        if (part == PART_VIEW)
            status = view_prepare(is_held);
        if (status < 0 || (parts[part].is_optional && access(parts[part].source, F_OK) < 0))
            continue;
        builder->part_fds[part] =
            open_tree(AT_FDCWD, parts[part].source, AT_RECURSIVE | OPEN_TREE_CLONE | O_CLOEXEC);
        status = errno_status(builder->part_fds[part]);
    }
    return status;
}

static int stage_mount(void *context)
{
    static const char *const folders[] = {"/dev", "/tmp", "/proc", WHOLE_PROC_PATH,
                                          RUNSC_STATE_PATH};
    unsigned owner = user_map_runsc_id(&host_of(context)->users);

    if (mount("runsc", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1m") < 0 ||
        chdir(STAGE) < 0)
        return -errno;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (mkdir(folders[i] + 1, 0755) < 0)
            return -errno;
    return errno_status(chown(&RUNSC_STATE_PATH[1], owner, owner));
}

static int parts_attach(void *context)
{
    const struct builder *builder = context;
    int status = 0;

    for (enum part part = 0; status == 0 && part < PART_COUNT; part++) {
        const char *path = parts[part].path + 1;

        if (builder->part_fds[part] < 0)
            continue;
        status = parts[part].is_file ? file_create(AT_FDCWD, path, 0644, "", 0)
                                     : errno_status(mkdir(path, 0755));
        if (status == 0)
            status = errno_status(
                move_mount(builder->part_fds[part], "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH));
    }
    return status;
}

/* gVisor tells programs that the machine has as much memory as runsc finds in /proc/meminfo. */
static int settings_write(void *context)
{
    const struct runsc_root *root = ((struct builder *)context)->root;
    const char *meminfo =
        arena_format(root->arena, "MemTotal: %" PRIu64 " kB\n",
                     MIN(root->host->layout->gvisor->memory_bytes, root->host->memory_bytes) / KIB);
    int status =
        file_create(AT_FDCWD, "config.json", 0644, root->bundle.text, strlen(root->bundle.text));

    return status < 0 ? status
                      : file_create(AT_FDCWD, &MEMINFO_PATH[1], 0644, meminfo, strlen(meminfo));
}

static int proc_mount(void *context)
{
    if (mount("proc", "proc", "proc", PROC_FLAGS, NULL) < 0 ||
        mount("proc", &WHOLE_PROC_PATH[1], "proc", PROC_FLAGS, NULL) < 0)
        return -errno;
    return errno_status(mount(&MEMINFO_PATH[1], "proc/meminfo", NULL, MS_BIND, NULL));
}

static int users_enter(void *context)
{
    if (setns(((struct builder *)context)->root->users_fd, CLONE_NEWUSER) < 0 ||
        setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return -errno;
    return errno_status(unshare(NAMESPACES));
}

/* runsc makes the files that a job asks for, so it is runsc that must not make set-id files. */
static int rights_restrict(void *context)
{
    const struct host *host = host_of(context);
    struct filter filter;

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return -errno;

    unsigned rules =
        FILTER_RUNSC | (bind_mounts_write_host(host->layout) ? FILTER_RUNSC_WRITER : 0);
    int status = filter_compile(rules, ((struct builder *)context)->root->arena, &filter);
    return status < 0 ? status : filter_load(&filter);
}

static const struct step steps[] = {
    {"set the out-of-memory score", oom_score_raise},
    {"become the image's root", image_root_become},
    {"mount the sandbox's /proc", proc_cover},
    {"mount the writable folders", folders_attach},
    {"describe the sandbox to runsc", bundle_prepare},
    {"take the parts of runsc's root", parts_clone},
    {"mount runsc's root", stage_mount},
    {"fill runsc's root", parts_attach},
    {"write runsc's settings", settings_write},
    {"mount runsc's /proc", proc_mount},
    {"enter runsc's root", root_switch},
    {"make runsc's namespaces", users_enter},
    {"confine runsc", rights_restrict},
    {0},
};

int runsc_root_enter(struct runsc_root *root, struct failure *failure)
{
    struct builder builder = {root, {-1, -1, -1, -1, -1}};

    return steps_perform(steps, &builder, failure);
}
