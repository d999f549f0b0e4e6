#include "workers/launcher/held/processes.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "workers/launcher/process/proc_text.h"

#define ENTRIES_MAX 5000000
#define HELD_INIT_PID 1
/* Every job has two of our processes above it: the sandbox's pid 1 and an executor. */
#define JOB_DEPTH 2
#define PAUSE_TIMEOUT_MS 5000
#define RETRY_US 500
#define KILL_ROUNDS_MAX 100
#define WRITER_BYTES_MIN (16 * KIB)

static void thread_examine(int proc_fd, const char *folder, struct process *process,
                           struct arena *arena)
{
    char text[1024];
    char state = 'X';

    if (file_peek(proc_fd, arena_format(arena, "%s/stat", folder), text, sizeof(text)) == 0)
        state = proc_stat_state(text);
    /* A process that has called vfork waits in state D for its child, which we may have stopped. It
     * counts as still. */
    if (state == 'D' &&
        file_peek(proc_fd, arena_format(arena, "%s/wchan", folder), text, sizeof(text)) == 0 &&
        (strstr(text, "fork") != NULL || strstr(text, "clone") != NULL))
        state = 'T';
    process->is_active |= state == 'R' || state == 'D';
    process->is_still &= strchr("TtZX", state) != NULL;
}

static bool process_read(int proc_fd, const char *name, struct arena *arena,
                         struct process *ret_process)
{
    struct string_list threads = {0};
    char text[PROC_STATUS_SIZE];

    if (!isdigit((unsigned char)*name) ||
        file_peek(proc_fd, arena_format(arena, "%s/status", name), text, sizeof(text)) < 0)
        return false;

    *ret_process = (struct process){
        name,
        (pid_t)strtol(name, NULL, 10),
        (pid_t)proc_field(text, "PPid:", 10),
        .is_ours = (proc_field(text, "CapEff:", 16) & CAP_TO_MASK(CAP_SYS_ADMIN)) != 0,
        .is_still = true,
    };
    if (file_peek(proc_fd, arena_format(arena, "%s/io", name), text, sizeof(text)) == 0)
        ret_process->output_bytes = (int64_t)proc_field(text, "wchar:", 10);
    folder_list(proc_fd, arena_format(arena, "%s/task", name), arena, ENTRIES_MAX, &threads.items,
                &threads.count);
    for (size_t i = 0; i < threads.count; i++)
        thread_examine(proc_fd, arena_format(arena, "%s/task/%s", name, threads.items[i]),
                       ret_process, arena);
    return true;
}

static int pid_compare(const void *left, const void *right)
{
    return ((const struct process *)left)->pid - ((const struct process *)right)->pid;
}

static int depth_compare(const void *left, const void *right)
{
    return (int)((const struct process *)left)->depth - (int)((const struct process *)right)->depth;
}

/* The list must be sorted by id. If a process's parent has just exited, the process is its own
 * root. */
static void ancestry_find(const struct processes *processes, struct process *process)
{
    const struct process *at = process;

    while (at != NULL && at->pid != HELD_INIT_PID && process->depth < processes->count) {
        process->root_pid = at->pid;
        process->depth++;
        at = bsearch(&(struct process){.pid = at->parent_pid}, processes->items, processes->count,
                     sizeof(*at), pid_compare);
    }
}

struct processes processes_list(int proc_fd, struct arena *arena)
{
    struct string_list names = {0};

    folder_list(proc_fd, ".", arena, ENTRIES_MAX, &names.items, &names.count);

    struct processes processes = {arena_take(arena, (names.count + 1) * sizeof(struct process))};
    for (size_t i = 0; i < names.count; i++)
        processes.count +=
            process_read(proc_fd, names.items[i], arena, &processes.items[processes.count]);
    qsort(processes.items, processes.count, sizeof(struct process), pid_compare);
    for (size_t i = 0; i < processes.count; i++)
        ancestry_find(&processes, &processes.items[i]);
    qsort(processes.items, processes.count, sizeof(struct process), depth_compare);
    return processes;
}

bool processes_have_work(const struct processes *processes)
{
    for (size_t i = 0; i < processes->count; i++)
        if (!processes->items[i].is_ours)
            return true;
    return false;
}

const struct process *processes_find_writer(const struct processes *processes,
                                            const struct processes *earlier)
{
    const struct process *writer = NULL;
    int64_t most_bytes = WRITER_BYTES_MIN;

    for (const struct process *at = processes->items; at < processes->items + processes->count;
         at++) {
        int64_t bytes = at->output_bytes;

        for (size_t i = 0; i < earlier->count; i++)
            bytes -= earlier->items[i].pid == at->pid ? earlier->items[i].output_bytes : 0;
        if (!at->is_ours && bytes > most_bytes) {
            writer = at;
            most_bytes = bytes;
        }
    }
    return writer;
}

static bool signal_send(int proc_fd, const char *name, int signal)
{
    AUTO_FD int fd = openat(proc_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd >= 0 && syscall(SYS_pidfd_send_signal, fd, signal, NULL, 0) == 0;
}

/* Stops the processes that are not still, and returns whether all were. A process that waits for
 * its job is stopped too, because it may just have got one. Parents stop first, so that no shell
 * sees its child stop. */
static bool pause_round(int proc_fd, struct string_list *stopped, struct arena *stopped_arena)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct processes processes = processes_list(proc_fd, arena);
    bool are_still = true;

    for (const struct process *at = processes.items; at < processes.items + processes.count; at++) {
        if (at->is_still || (at->is_ours && at->depth < JOB_DEPTH))
            continue;
        are_still = false;
        if (signal_send(proc_fd, at->name, SIGSTOP) && !string_list_has(stopped, at->name))
            string_list_add(stopped, stopped_arena, "%s", at->name);
    }
    return are_still;
}

void processes_pause(int proc_fd, struct string_list *stopped, struct arena *arena)
{
    int64_t until_ms = clock_steady_ms() + PAUSE_TIMEOUT_MS;

    while (!pause_round(proc_fd, stopped, arena) && clock_steady_ms() < until_ms)
        usleep(RETRY_US);
}

void processes_continue(int proc_fd, const struct string_list *stopped)
{
    for (size_t i = stopped->count; i-- > 0;)
        signal_send(proc_fd, stopped->items[i], SIGCONT);
}

/* Returns whether any of them could still have forked. */
static bool kill_round(int proc_fd, pid_t root_pid)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct processes processes = processes_list(proc_fd, arena);
    bool has_hit = false;

    for (const struct process *at = processes.items; at < processes.items + processes.count; at++)
        if (!at->is_ours && at->root_pid == root_pid)
            has_hit |= signal_send(proc_fd, at->name, SIGKILL) && !at->is_still;
    return has_hit;
}

void processes_kill(int proc_fd, pid_t root_pid)
{
    for (int round = 0; round < KILL_ROUNDS_MAX && kill_round(proc_fd, root_pid); round++)
        usleep(RETRY_US);
}

int64_t process_written_bytes(int proc_fd, const struct process *process)
{
    AUTO_FREE char *path = string_format("%s/io", process->name);
    char text[512];
    int status = file_peek(proc_fd, path, text, sizeof(text));

    if (status < 0)
        return status == -EACCES ? INT64_MAX : 0;
    return (int64_t)proc_field(text, "write_bytes:", 10);
}

uint64_t processes_memory_bytes(int proc_fd, const struct processes *processes)
{
    uint64_t total = 0;

    for (size_t i = 0; i < processes->count; i++) {
        if (processes->items[i].is_ours)
            continue;

        AUTO_FREE char *path = string_format("%s/status", processes->items[i].name);
        char text[PROC_STATUS_SIZE] = "";

        file_peek(proc_fd, path, text, sizeof(text));
        total += proc_field(text, "VmRSS:", 10) * KIB;
    }
    return total;
}
