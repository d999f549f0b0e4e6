#include "workers/launcher/usage/watchdog.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/index.h"
#include "base/text.h"
#include "workers/launcher/process/proc_text.h"
#include "workers/launcher/process/process_tree.h"

#define PROCESSES_MAX 1000000
#define EXECUTOR_PID 1

#define MAPS_BYTES_MAX (64 * MIB)

/* Linux does not show how much a pipe holds. So if a process has many descriptors, they are counted
 * as full pipes, up to the number after which Linux makes new pipes small. */
#define DESCRIPTORS_UNCOUNTED 256
#define DESCRIPTORS_OF_LARGE_PIPES 2048
#define LARGE_PIPE_END_BYTES (32 * KIB)
#define SMALL_PIPE_END_BYTES (4 * KIB)

/* Positions in /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_USER_TICKS = 14,
    STAT_SYSTEM_TICKS,
    STAT_CHILD_USER_TICKS,
    STAT_CHILD_SYSTEM_TICKS,
    STAT_THREADS = 20,
};

struct totals {
    uint64_t ticks;
    uint64_t threads;
    uint64_t memory_bytes;
    struct index shared_sizes; /* The sizes of the shared anonymous mappings, by inode. */
};

/* A shared anonymous mapping counts at its full size, because its pages stay in memory even when no
 * process has them resident. */
static void mapping_count(const char *line, struct arena *arena, struct totals *totals)
{
    char *next = NULL;
    uint64_t start = strtoull(line, &next, 16);
    uint64_t end = strtoull(next + 1, &next, 16);
    uint64_t size = strtoull(next + strlen(" rw-s "), &next, 16) + end - start;
    const char *inode = next + 1 + strcspn(next + 1, " ");
    const char *key = arena_format(arena, "%llu", strtoull(inode, NULL, 10));
    uint64_t *known = index_find(&totals->shared_sizes, key);

    if (known == NULL)
        index_add(&totals->shared_sizes, key, known = arena_take(arena, sizeof(*known)));
    totals->memory_bytes += size > *known ? size - TAKE(*known, size) : 0;
}

static void mappings_count(const char *folder, struct arena *arena, struct totals *totals)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    char *rest = NULL;

    file_read(AT_FDCWD, arena_format(scratch, "%s/maps", folder), scratch, MAPS_BYTES_MAX, &rest,
              NULL);
    for (const char *line; (line = strsep(&rest, "\n")) != NULL;)
        if (text_ends_with(line, " /dev/zero (deleted)") || strstr(line, " [anon_shmem:") != NULL)
            mapping_count(line, arena, totals);
}

static uint64_t pipes_bytes(uint64_t descriptor_count)
{
    uint64_t large_count = MIN(descriptor_count, DESCRIPTORS_OF_LARGE_PIPES);

    return (MAX(large_count, DESCRIPTORS_UNCOUNTED) - DESCRIPTORS_UNCOUNTED) *
               LARGE_PIPE_END_BYTES +
           (descriptor_count - large_count) * SMALL_PIPE_END_BYTES;
}

/* Shared pages are left out here. They belong to a file, a System V object or a mapping, and are
 * counted once, there. */
static void memory_count(const char *folder, struct arena *arena, struct totals *totals)
{
    char text[PROC_STATUS_SIZE] = "";

    file_peek(AT_FDCWD, arena_format(arena, "%s/status", folder), text, sizeof(text));
    totals->memory_bytes += (proc_field(text, "RssAnon:", 10) + proc_field(text, "RssFile:", 10) +
                             proc_field(text, "VmPTE:", 10) + proc_field(text, "VmSwap:", 10)) *
                                KIB +
                            pipes_bytes(proc_field(text, "FDSize:", 10));
    mappings_count(folder, arena, totals);
}

/* If a process's first thread has exited, its memory shows only in the folders of its other
 * threads. */
static const char *live_thread_find(const char *folder, struct arena *arena)
{
    struct string_list threads = {0};
    char *tasks = arena_format(arena, "%s/task", folder);

    folder_list(AT_FDCWD, tasks, arena, PROCESSES_MAX, &threads.items, &threads.count);
    for (size_t i = 0; i < threads.count; i++)
        if (!text_equal(threads.items[i], basename(folder)))
            return arena_format(arena, "%s/%s", tasks, threads.items[i]);
    return folder;
}

static void process_count(const char *name, bool is_init, struct arena *arena,
                          struct totals *totals)
{
    const char *folder = arena_format(arena, "/proc/%s", name);
    char text[1024] = "";

    file_peek(AT_FDCWD, arena_format(arena, "%s/stat", folder), text, sizeof(text));
    totals->ticks += proc_stat_field(text, STAT_CHILD_USER_TICKS) +
                     proc_stat_field(text, STAT_CHILD_SYSTEM_TICKS);
    if (is_init)
        return;
    totals->ticks +=
        proc_stat_field(text, STAT_USER_TICKS) + proc_stat_field(text, STAT_SYSTEM_TICKS);
    totals->threads += proc_stat_field(text, STAT_THREADS);
    memory_count(proc_stat_state(text) == 'Z' ? live_thread_find(folder, arena) : folder, arena,
                 totals);
}

int watchdog_sample(pid_t init_pid, const struct job_limits *limits,
                    const struct watchdog_extra *extra, struct usage *usage)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct totals totals = {0};
    struct string_list names = {0};

    /* If the executor is pid 1, its /proc holds only the job, so listing that finds every
     * process. */
    if (getpid() != EXECUTOR_PID)
        names = process_tree_list(0, arena);
    else if (folder_list(AT_FDCWD, "/proc", arena, PROCESSES_MAX, &names.items, &names.count) < 0)
        return -EIO;

    for (size_t i = 0; i < names.count; i++) {
        long pid = isdigit((unsigned char)names.items[i][0]) ? strtol(names.items[i], NULL, 10) : 0;

        if (pid > EXECUTOR_PID)
            process_count(names.items[i], pid == init_pid, arena, &totals);
    }

    index_clear(&totals.shared_sizes, NULL);

    uint64_t memory_bytes = totals.memory_bytes + extra->memory_bytes;
    int64_t cpu_us = (int64_t)totals.ticks * 1000000 / sysconf(_SC_CLK_TCK) + extra->cpu_us;
    usage->cpu_us = MAX(usage->cpu_us, cpu_us);
    usage->memory_peak_bytes = MAX(usage->memory_peak_bytes, memory_bytes);
    usage->hit_memory_limit |= usage->memory_peak_bytes > limits->memory_bytes;
    usage->hit_task_limit |= totals.threads > limits->tasks;
    return 0;
}
