#include "workers/launcher/archive/archive.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/removal.h"
#include "base/text.h"
#include "proto/message.h"
#include "proto/model/bases.h"
#include "proto/model/id_map.h"
#include "workers/launcher/archive/checkpoint.h"
#include "workers/launcher/archive/checkpoint_memory.h"
#include "workers/launcher/archive/fork.h"
#include "workers/launcher/archive/restore.h"
#include "workers/launcher/disk/memory_image.h"
#include "workers/launcher/disk/quota.h"
#include "workers/launcher/protocol/monitor_link.h"
#include "workers/launcher/protocol/protocol.h"

#define ATOMIC_FILE_NAME "home.new"
#define NAMES_MAX 100

static bool order_needs_stopped_sandbox(const PbArchiveOrder *order)
{
    return order->removes_folder || order->drops_processes ||
           (text_equal(order->target_folder, order->folder) && !order->only_checks);
}

static int folder_lock(const PbArchiveOrder *order, int *ret_fd, int *ret_memory_lock_fd)
{
    int status = errno_status(*ret_fd = open(order->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    if (status == 0 && order_needs_stopped_sandbox(order))
        status = memory_image_lock(*ret_fd, ret_memory_lock_fd);
    return status < 0 ? status : errno_status(flock(*ret_fd, LOCK_EX));
}

static struct write_budget write_budget_of(const PbArchiveOrder *order, enum write_budget_kind kind,
                                           int folder_fd)
{
    struct write_budget budget = {kind, folder_fd, {order->limit_bytes, order->reserve_bytes}};

    text_copy(budget.parameters.owner_digest, sizeof(budget.parameters.owner_digest),
              order->owner_digest);
    return budget;
}

static enum write_budget_kind checkpoint_kind_of(const struct checkpoint_store *store,
                                                 const PbArchiveOrder *order)
{
    if (order->precedes_deletion)
        return BUDGET_BEFORE_DELETION;
    if (order->is_required)
        return BUDGET_REQUIRED_CHECKPOINT;
    if (order->kept == 1 && store->names->n_names == 0)
        return BUDGET_SOLE_CHECKPOINT;
    return order->prunes_first ? BUDGET_PRUNED_CHECKPOINT : BUDGET_CHECKPOINT;
}

static enum monitor_purpose purpose_of(const PbArchiveOrder *order)
{
    if (!order->keeps_processes)
        return MONITOR_ARCHIVING;
    return order->restores_new ? MONITOR_FORKING : MONITOR_SAVING;
}

/* The sandbox is paused while this runs, so that the checkpoint shows its files at one instant. */
static int home_save(struct checkpoint_store *store, const PbArchiveOrder *order,
                     struct write_budget *budget)
{
    AUTO_FD int pause_fd = -1;

    if (order->prunes_first) {
        checkpoint_store_prune(store, order->kept);
        checkpoint_memory_prune(store, budget->folder_fd);
        fork_forget(store, budget->folder_fd);
        bases_sweep(budget->folder_fd, BASES_PATH);
    }

    int status = monitor_pause_sandbox(budget->folder_fd, purpose_of(order), &pause_fd);
    if (status == 0)
        status = checkpoint_memory_save(store, order, pause_fd >= 0, budget);
    if (status == 0)
        status = checkpoint_take(store, budget);
    if (status < 0)
        checkpoint_memory_prune(store, budget->folder_fd);
    return status;
}

/* The new home is built beside the old one, and then the two are exchanged in one atomic step. */
static int home_replace(const struct checkpoint_store *store, const PbSnapshot *snapshot,
                        struct write_budget *budget)
{
    int fd = budget->folder_fd;

    tree_remove(fd, ATOMIC_FILE_NAME);
    int status = restore_build(store, snapshot, budget, ATOMIC_FILE_NAME);
    if (status == 0)
        status = errno_status(syncfs(fd));
    if (status == 0)
        status = errno_status(
            renameat2(fd, ATOMIC_FILE_NAME, fd, HELD_HOME_NAME,
                      faccessat(fd, HELD_HOME_NAME, F_OK, 0) == 0 ? RENAME_EXCHANGE : 0));
    if (status == 0)
        fsync(fd);
    tree_remove(fd, ATOMIC_FILE_NAME);
    if (status == 0)
        write_budget_record(budget);
    return status;
}

/* Whenever a crash comes, the sandbox has no memory image that was saved with other files. */
static int sandbox_replace(const struct fork_source *source, const PbSnapshot *home,
                           struct write_budget *budget)
{
    const char *path = checkpoint_memory_path(source->number, source->store->arena);
    int fd = budget->folder_fd;
    bool has_memory = memory_image_exists(source->folder_fd, path);
    int status = 0;

    if (has_memory || memory_image_exists(fd, MEMORY_STOPPED_PATH))
        status = memory_image_write_loss(fd, MEMORY_STOPPED_PATH,
                                         "a restore of the sandbox was cut short");
    if (status == 0)
        status = home_replace(source->store, home, budget);
    if (status < 0)
        return status;
    return has_memory ? memory_image_copy(source->folder_fd, path, fd, MEMORY_STOPPED_PATH)
                      : memory_image_remove(fd, MEMORY_STOPPED_PATH);
}

/* Carries out a restore or a fork. */
static int target_fill(const struct checkpoint_store *store, const PbArchiveOrder *order,
                       int folder_fd, uint32_t number)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbSnapshot *snapshot = NULL;
    int status = folder_make(AT_FDCWD, order->target_folder, S_IRWXU);
    AUTO_FD int fd = open(order->target_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (status == 0)
        status = fd < 0 ? errno_status(fd) : checkpoint_store_load(store, number, arena, &snapshot);
    if (status < 0)
        return status;

    struct write_budget budget = write_budget_of(order, BUDGET_RESTORE, fd);
    struct fork_source source = {store,    folder_fd,           number,
                                 snapshot, order->restores_new, order->copies};
    const PbSnapshot *home = snapshot;
    if (text_equal(order->target_folder, order->folder))
        fork_forget(store, folder_fd);
    else
        status = fork_prepare(&source, &budget, arena, &home);
    if (status == 0)
        status = sandbox_replace(&source, home, &budget);
    bases_sweep(folder_fd, BASES_PATH);
    return status;
}

/* Returns the checkpoint that a restore or a fork names, or 0 if there is no such checkpoint. */
static uint32_t checkpoint_choose(const struct checkpoint_store *store, const PbArchiveOrder *order)
{
    uint32_t wanted = order->checkpoint != 0 ? order->checkpoint : store->latest;

    if (!text_is_empty(order->name))
        wanted = checkpoint_store_find(store, order->name);
    return checkpoint_store_has(store, wanted) ? wanted : 0;
}

static int checkpoint_add(struct checkpoint_store *store, const PbArchiveOrder *order,
                          struct write_budget *budget, PbArchiveReport *report)
{
    const char *name = text_is_empty(order->target_folder) ? order->name : "";

    report->has_too_many_names = !text_is_empty(name) && store->names->n_names >= NAMES_MAX &&
                                 checkpoint_store_find(store, name) == 0;
    if (report->has_too_many_names)
        return -E2BIG;
    budget->kind = checkpoint_kind_of(store, order);

    int status = home_save(store, order, budget);
    if (status == 0 && !text_is_empty(name))
        status = checkpoint_store_name(store, name, store->latest);
    report->taken = status == 0 ? store->latest : 0;
    return status;
}

/* The bases that forks shared through a name are freed with it. */
static int names_drop(struct checkpoint_store *store, const PbArchiveOrder *order, int folder_fd)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < order->n_drop_names; i++)
        status = checkpoint_store_name(store, order->drop_names[i], 0);
    fork_forget(store, folder_fd);
    bases_sweep(folder_fd, BASES_PATH);
    return status;
}

static int checkpoint_store_work(struct checkpoint_store *store, const PbArchiveOrder *order,
                                 int folder_fd, PbArchiveReport *report)
{
    struct write_budget budget = write_budget_of(order, BUDGET_CHECKPOINT, folder_fd);
    bool restores = !text_is_empty(order->target_folder);
    uint32_t wanted = checkpoint_choose(store, order);

    report->lacks_checkpoint = restores && !order->restores_new && wanted == 0;
    for (size_t i = 0; i < order->n_drop_names; i++)
        report->lacks_checkpoint |= checkpoint_store_find(store, order->drop_names[i]) == 0;
    report->is_empty = store->latest == 0;
    if (report->lacks_checkpoint || order->only_checks)
        return 0;

    int status = order->takes_checkpoint ? checkpoint_add(store, order, &budget, report) : 0;
    if (status == 0 && order->n_drop_names > 0)
        status = names_drop(store, order, folder_fd);
    if (status < 0)
        return status;
    if (restores) {
        /* Where the disk is short, the room for a fork depends on exactly what its owner uses now,
         * so the source is measured afresh. */
        if (quota_share_is_near(folder_fd, &budget.parameters))
            budget.certainty = ROOM_MEASURED;
        if (budget.certainty != ROOM_UNKNOWN)
            write_budget_record(&budget);
        report->restored = order->restores_new ? store->latest : wanted;
        status = target_fill(store, order, folder_fd, report->restored);
    }
    if (status == 0)
        checkpoint_store_prune(store, order->kept);
    checkpoint_memory_prune(store, folder_fd);
    if (!restores)
        write_budget_record(&budget);
    report->processes_not_saved = text_or_empty(memory_image_read_loss(
        folder_fd,
        checkpoint_memory_path(restores ? report->restored : report->taken, store->arena),
        store->arena));
    report->oldest = checkpoint_store_oldest(store);
    report->names = store->names->names;
    report->n_names = store->names->n_names;
    return status;
}

static int folder_remove(const char *folder, struct arena *arena)
{
    int status = tree_remove(AT_FDCWD, folder);

    bases_sweep(AT_FDCWD, arena_format(arena, "%s/../" BASES_NAME, path_folder(folder, arena)));
    return status;
}

static int order_obey(const PbArchiveOrder *order, PbArchiveReport *report, struct arena *arena)
{
    __attribute__((cleanup(checkpoint_store_done))) struct checkpoint_store store = {
        arena, -1, -1, .ids = order->ids,
        .root_id = order->ids != NULL && geteuid() == 0 ? order->ids->root_user : 0};
    AUTO_FD int memory_lock_fd = -1;
    AUTO_FD int fd = -1;

    /* A job may have made its files unreadable. Without root, entering a user namespace lets us
     * read them anyway. */
    int status = id_map_enter(order->ids != NULL ? order->ids : id_map_of_self(arena));
    if (status == 0)
        status = folder_lock(order, &fd, &memory_lock_fd);
    if (status == 0 && order->removes_folder)
        return folder_remove(order->folder, arena);
    if (status == 0 && order->drops_processes)
        return memory_image_remove(fd, MEMORY_STOPPED_PATH);
    if (status < 0)
        return status;
    status = checkpoint_store_open(&store, fd);
    if (status == 0 && order->lists)
        report->listing = checkpoint_store_list(&store);
    else if (status == 0)
        status = checkpoint_store_work(&store, order, fd, report);
    return status;
}

int archive_serve(int order_fd, int report_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbArchiveReport *report = pb_archive_report_new(arena);
    char *packed = NULL;
    size_t size = 0;

    /* We die with our worker, so that a new worker never finds an old process at work on its
     * files. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* The kernel sends SIGIO if a file is opened while we briefly hold a lease on it. */
    signal(SIGIO, SIG_IGN);
    umask(0);
    if (lseek(order_fd, 0, SEEK_SET) < 0 || fd_read_all(order_fd, arena, MIB, &packed, &size) < 0)
        return -EBADF;

    const PbArchiveOrder *order = message_unpack(arena, PB_ARCHIVE_ORDER, bytes_of(packed, size));
    if (order == NULL)
        return -EBADMSG;

    report->error_number = (uint32_t)-order_obey(order, report, arena);
    report->is_complete = true;
    Bytes answer = message_pack(arena, report);
    return fd_write_all(report_fd, answer.data, answer.len);
}
