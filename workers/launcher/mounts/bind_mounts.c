#include "workers/launcher/mounts/bind_mounts.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "base/path.h"
#include "base/text.h"
#include "workers/launcher/host/ownership.h"
#include "workers/launcher/mounts/root.h"
#include "workers/launcher/protocol/step.h"

#define CLONE_FLAGS (AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)

const PbLayout *bind_mounts_read_layout(int fd, struct arena *arena)
{
    char *packed = NULL;
    size_t size = 0;

    if (lseek(fd, 0, SEEK_SET) < 0 || fd_read_all(fd, arena, 16 * MIB, &packed, &size) < 0)
        return NULL;

    const PbLayout *layout = message_unpack(arena, PB_LAYOUT, bytes_of(packed, size));
    return layout != NULL && layout->n_roots <= BIND_MOUNTS_MAX ? layout : NULL;
}

bool bind_mounts_write_host(const PbLayout *layout)
{
    for (size_t i = 0; i < layout->n_roots; i++)
        if (layout->roots[i]->may_write && !layout->roots[i]->is_home)
            return true;
    return false;
}

static void bind_mounts_clear(struct bind_mounts *bind_mounts, const PbLayout *layout)
{
    bind_mounts->layout = layout;
    for (size_t i = 0; i < layout->n_roots; i++)
        bind_mounts->tree_fds[i] = -1;
}

void bind_mounts_done(struct bind_mounts *bind_mounts)
{
    fds_release(bind_mounts->tree_fds, bind_mounts->layout->n_roots);
}

/* A job may be changing the folders along this path, so we check that it is the very file that the
 * worker saw. */
static int tree_clone(const PbLayoutRoot *root, int *ret_fd)
{
    AUTO_FD int source_fd = path_open_linkless(root->host_path, O_PATH);
    struct stat facts;
    struct mount_attr restricted = {
        .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                    (root->may_write ? 0 : MOUNT_ATTR_RDONLY) |
                    (root->may_execute ? 0 : MOUNT_ATTR_NOEXEC),
        /* Otherwise, what we mount inside it would appear on the host too. */
        .propagation = MS_PRIVATE,
    };

    if (source_fd < 0 || fstat(source_fd, &facts) < 0)
        return errno_status(-1);
    if (facts.st_dev != root->device || facts.st_ino != root->inode)
        return -ESTALE;

    AUTO_FD int fd = open_tree(source_fd, "", CLONE_FLAGS);
    if (fd < 0 ||
        mount_setattr(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &restricted, sizeof(restricted)) < 0)
        return errno_status(-1);
    *ret_fd = TAKE_FD(fd);
    return 0;
}

static int tree_clone_owned(const struct host *host, const PbLayoutRoot *root,
                            unsigned executor_number, int *ret_fd)
{
    unsigned job_id = user_map_spare_id(&host->users, executor_number);
    int status = tree_clone(root, ret_fd);

    if (status < 0)
        return status;
    /* runsc makes each file as its own user, and then gives it to the job's. */
    if (!root->is_home)
        return ownership_map_to_job(
            *ret_fd, root, job_id,
            host->layout->gvisor != NULL && host->layout->image == NULL ? RUNSC_ID_FIRST : 0);

    /* On an image, a job may have given the home to another user, and that is left as it is. */
    if (host->layout->image != NULL && root->user != geteuid())
        return 0;
    return errno_status(fchownat(*ret_fd, "", job_id, job_id, AT_EMPTY_PATH));
}

int bind_mounts_init(struct bind_mounts *bind_mounts, const struct host *host,
                     unsigned executor_number, struct failure *failure)
{
    bind_mounts_clear(bind_mounts, host->layout);
    for (size_t i = 0; i < host->layout->n_roots; i++) {
        const PbLayoutRoot *root = host->layout->roots[i];
        int status =
            root->user == geteuid() || (root->is_home && host->layout->image != NULL) ? 0 : -EPERM;

        if (host->users.has_spare_ids && !root->is_image)
            status = tree_clone_owned(host, root, executor_number, &bind_mounts->tree_fds[i]);
        /* A read-only folder does not need the id mapping. Without it, the job reads the folder as
         * any other user would. */
        if (status < 0 && root->may_write)
            return failure_note(failure, status, STEP_OWNERSHIP, root->host_path);
    }
    return 0;
}

/* Mounts the overlay on its own upper folder, in our mount namespace, and takes that in the
 * folder's place. */
static int overlay_clone(const PbLayoutRoot *root, int *tree_fd)
{
    fd_release(tree_fd);
    if (chdir(root->overlay_folder) < 0 ||
        mount("fork", root->host_path, "overlay", MS_NOSUID | MS_NODEV, root->overlay_options) < 0)
        return errno_status(-1);
    *tree_fd = open_tree(AT_FDCWD, root->host_path, CLONE_FLAGS);
    return errno_status(*tree_fd);
}

static int bind_mounts_clone(struct bind_mounts *bind_mounts, struct failure *failure)
{
    const PbLayout *layout = bind_mounts->layout;
    int status = 0;

    for (size_t i = 0; status == 0 && i < layout->n_roots; i++)
        if (!text_is_empty(layout->roots[i]->overlay_options))
            status =
                failure_note(failure, overlay_clone(layout->roots[i], &bind_mounts->tree_fds[i]),
                             "mount the files that a fork shares", NULL);
    for (size_t i = 0; status == 0 && i < bind_mounts->layout->n_roots; i++)
        if (bind_mounts->tree_fds[i] < 0)
            status = failure_note(
                failure, tree_clone(bind_mounts->layout->roots[i], &bind_mounts->tree_fds[i]),
                "open a host folder", bind_mounts->layout->roots[i]->host_path);
    return status;
}

static int place_make(const PbLayoutRoot *root)
{
    /* In an image's layer, a job may have put a symbolic link along this path. */
    AUTO_FD int fd = path_open_linkless(root->path, O_PATH);

    if (fd >= 0 || errno != ENOENT)
        return errno_status(fd);
    if (!root->is_file)
        return folder_make(AT_FDCWD, root->path, 0755);

    int status = folder_make_parents(AT_FDCWD, root->path, 0755);
    return status < 0 ? status : file_create(AT_FDCWD, root->path, 0644, "", 0);
}

static int tree_attach(int tree_fd, const PbLayoutRoot *root)
{
    int status = place_make(root);
    if (status < 0)
        return status;

    AUTO_FD int place_fd = path_open_linkless(root->path, O_PATH);
    if (place_fd < 0)
        return errno_status(place_fd);
    return errno_status(
        move_mount(tree_fd, "", place_fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

static int links_make(const PbLayout *layout, bool are_covered)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < layout->n_links; i++) {
        const PbLayoutLink *link = layout->links[i];

        if (!link->is_covered == are_covered ||
            faccessat(AT_FDCWD, link->path, F_OK, AT_EACCESS) == 0)
            continue;
        status = folder_make_parents(AT_FDCWD, link->path, 0755);
        if (status == 0)
            status = errno_status(symlink(link->target, link->path));
    }
    return status;
}

static int bind_mounts_attach(struct bind_mounts *bind_mounts, struct failure *failure)
{
    const PbLayout *layout = bind_mounts->layout;

    if (layout->n_roots == 0)
        return 0;

    int status = root_set_writable(true);
    for (size_t i = 0; status == 0 && i < layout->n_roots; i++)
        status = tree_attach(bind_mounts->tree_fds[i], layout->roots[i]);
    if (status == 0)
        status = links_make(layout, false);
    if (status == 0)
        status = root_set_writable(false);
    bind_mounts_done(bind_mounts);
    return failure_note(failure, status, "attach the host's folders", NULL);
}

int bind_mounts_enter_root(struct bind_mounts *bind_mounts, const struct host *host,
                           struct failure *failure)
{
    if (bind_mounts_clone(bind_mounts, failure) < 0 || root_enter(host, failure) < 0)
        return -ECANCELED;
    return bind_mounts_attach(bind_mounts, failure);
}

int bind_mounts_keep_in_view(const PbLayout *layout, int (*cover)(void *context), void *context)
{
    struct bind_mounts covered;
    int status = 0;

    bind_mounts_clear(&covered, layout);
    for (size_t i = 0; status == 0 && i < layout->n_roots; i++) {
        if (layout->roots[i]->is_covered) {
            covered.tree_fds[i] = open_tree(AT_FDCWD, layout->roots[i]->path, CLONE_FLAGS);
            status = errno_status(covered.tree_fds[i]);
        }
    }
    if (status == 0)
        status = cover(context);
    for (size_t i = 0; status == 0 && i < layout->n_roots; i++)
        if (layout->roots[i]->is_covered)
            status = tree_attach(covered.tree_fds[i], layout->roots[i]);
    bind_mounts_done(&covered);
    return status < 0 ? status : links_make(layout, true);
}
