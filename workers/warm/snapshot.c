#include "workers/warm/snapshot.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/string_list.h"

#define SEALS (F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL)

/* The kernel would go on updating the restartable sequences of the thread that a snapshot
 * replaces, so neither process registers any. */
#define TUNABLES_VARIABLE "GLIBC_TUNABLES=glibc.pthread.rseq=0"

/* The build embeds the libraries here. */
extern const char capture_library[], restore_library[];
extern const unsigned long capture_library_size, restore_library_size;

static int snapshot_make(const char *library, size_t size, const char *variable, const char *order,
                         struct warm_snapshot **ret_snapshot)
{
    AUTO_FD int fd = memfd_create("python", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int status = fd < 0 ? errno_status(fd) : fd_write_all(fd, library, size);

    if (status < 0)
        return status;
    *ret_snapshot = memory_new(sizeof(**ret_snapshot));
    **ret_snapshot = (struct warm_snapshot){1, TAKE_FD(fd), size, variable, string_copy(order)};
    return 0;
}

int warm_snapshot_new_capturing(const char *order, struct warm_snapshot **ret_snapshot)
{
    int status = snapshot_make(capture_library, capture_library_size, "LD_PRELOAD=" WARM_FILE_PATH,
                               order, ret_snapshot);

    return status < 0 ? status : warm_snapshot_seal(*ret_snapshot);
}

int warm_snapshot_new(struct warm_snapshot **ret_snapshot)
{
    int status = restore_library_size > SNAPSHOT_HEADER_OFFSET
                     ? -EFBIG
                     : snapshot_make(restore_library, restore_library_size,
                                     "LD_AUDIT=" WARM_FILE_PATH, WARM_ORDER_TRIAL, ret_snapshot);

    return status < 0 ? status
                      : errno_status(lseek((*ret_snapshot)->fd, SNAPSHOT_HEADER_OFFSET, SEEK_SET));
}

int warm_snapshot_append(struct warm_snapshot *snapshot, const void *bytes, size_t size)
{
    snapshot->size_bytes += size;
    return fd_write_all(snapshot->fd, bytes, size);
}

int warm_snapshot_seal(struct warm_snapshot *snapshot)
{
    return errno_status(fcntl(snapshot->fd, F_ADD_SEALS, SEALS));
}

void warm_snapshot_end_trial(struct warm_snapshot *snapshot)
{
    snapshot->order[0] = '\0';
}

struct warm_snapshot *warm_snapshot_hold(struct warm_snapshot *snapshot)
{
    if (snapshot != NULL)
        snapshot->references++;
    return snapshot;
}

void warm_snapshot_release(struct warm_snapshot *snapshot)
{
    if (snapshot == NULL || --snapshot->references > 0)
        return;
    fd_release(&snapshot->fd);
    free(snapshot->order);
    free(snapshot);
}

PbPlan *warm_snapshot_amend(const struct warm_snapshot *snapshot, const PbPlan *plan,
                            struct arena *arena)
{
    PbPlan *amended = arena_copy(arena, plan, sizeof(*plan));
    const char *order =
        snapshot->order[0] == '\0' && plan->n_files > 1 ? WARM_ORDER_FILES : snapshot->order;
    char **variables =
        arena_take(arena, (WARM_VARIABLE_COUNT + plan->n_environment) * sizeof(*variables));

    variables[WARM_VARIABLE_LIBRARY] = (char *)snapshot->library_variable;
    variables[WARM_VARIABLE_TUNABLES] = TUNABLES_VARIABLE;
    variables[WARM_VARIABLE_ORDER] = arena_format(arena, WARM_ORDER_PREFIX "%s", order);
    for (size_t i = 0; i < plan->n_environment; i++)
        variables[WARM_VARIABLE_COUNT + i] = plan->environment[i];
    amended->environment = variables;
    amended->n_environment += WARM_VARIABLE_COUNT;
    return amended;
}

bool warm_snapshot_note(struct warm_snapshot *snapshot, enum warm_note note)
{
    snapshot->is_unusable |= note == WARM_NOTE_STALE || note == WARM_NOTE_FAILED;
    snapshot->declines = note == WARM_NOTE_DECLINED ? snapshot->declines + 1 : 0;
    return note == WARM_NOTE_RESTORED;
}
