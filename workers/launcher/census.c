#include "workers/launcher/census.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "workers/launcher/family.h"

#define PROCESSES_MAX 1000000
#define LANE_PID 1

/* Positions in /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_FIRST_NUMBER = 4,
    STAT_USER_TICKS = 14,
    STAT_SYSTEM_TICKS,
    STAT_CHILD_USER_TICKS,
    STAT_CHILD_SYSTEM_TICKS,
    STAT_THREADS = 20,
    STAT_RESIDENT_PAGES = 24,
};

struct totals {
    uint64_t ticks;
    uint64_t threads;
    uint64_t pages;
};

static void process_count(const char *name, bool is_init, struct arena *arena,
                          struct totals *totals)
{
    uint64_t fields[STAT_RESIDENT_PAGES + 1] = {0};
    char text[1024];

    file_peek(AT_FDCWD, arena_format(arena, "/proc/%s/stat", name), text, sizeof(text));
    /* The name before this may hold anything; the state after it is one letter. */
    char *next = strrchr(text, ')');
    if (next == NULL || strlen(next) < strlen(") S "))
        return;
    next += strlen(") S ");
    for (size_t i = STAT_FIRST_NUMBER; i < COUNT_OF(fields); i++)
        fields[i] = strtoull(next, &next, 10);

    totals->ticks += fields[STAT_CHILD_USER_TICKS] + fields[STAT_CHILD_SYSTEM_TICKS];
    if (is_init)
        return;
    totals->ticks += fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS];
    totals->threads += fields[STAT_THREADS];
    totals->pages += fields[STAT_RESIDENT_PAGES];
}

int census_take(pid_t init_pid, const struct job_limits *limits, uint64_t file_bytes,
                struct usage *usage)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct totals totals = {0};
    struct words names = {0};

    /* A lane that is pid 1 has a /proc with nothing but the job in it, where none can hide. */
    if (getpid() != LANE_PID)
        names = family_list(init_pid, arena);
    else if (folder_list(AT_FDCWD, "/proc", arena, PROCESSES_MAX, &names.items, &names.count) < 0)
        return -EIO;

    for (size_t i = 0; i < names.count; i++) {
        long pid = isdigit((unsigned char)names.items[i][0]) ? strtol(names.items[i], NULL, 10) : 0;

        if (pid > LANE_PID)
            process_count(names.items[i], pid == init_pid, arena, &totals);
    }

    uint64_t memory_bytes = totals.pages * (uint64_t)getpagesize() + file_bytes;
    usage->cpu_us = MAX(usage->cpu_us, (int64_t)totals.ticks * 1000000 / sysconf(_SC_CLK_TCK));
    usage->memory_peak_bytes = MAX(usage->memory_peak_bytes, memory_bytes);
    usage->hit_memory_limit |= usage->memory_peak_bytes > limits->memory_bytes;
    usage->hit_task_limit |= totals.threads > limits->tasks;
    return 0;
}
