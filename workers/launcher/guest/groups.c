#include "workers/launcher/guest/groups.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "workers/launcher/process/proc_text.h"

#define GROUPS_MAX 1000000
#define RETRY_US 500
#define PATIENCE_MS 2000
/* A position in /proc/PID/stat, as proc(5) numbers them. */
#define STAT_RESIDENT_PAGES 24

static int number_write(int groups_fd, pid_t group, const char *name, uint64_t value)
{
    AUTO_FREE char *path = string_format("%d/%s", group, name);
    AUTO_FREE char *text = string_format("%" PRIu64, value);

    return file_set(groups_fd, path, text);
}

static uint64_t number_read(int groups_fd, pid_t group, const char *name)
{
    AUTO_FREE char *path = string_format("%d/%s", group, name);
    char text[32] = "";

    file_peek(groups_fd, path, text, sizeof(text));
    return strtoull(text, NULL, 10);
}

static pid_t pid_of(const char *name)
{
    return (pid_t)strtol(name, NULL, 10);
}

int group_add(int groups_fd, pid_t group, pid_t pid)
{
    AUTO_FREE char *name = string_format("%d", group);

    if (mkdirat(groups_fd, name, S_IRWXU) < 0 && errno != EEXIST)
        return -errno;
    return number_write(groups_fd, group, "cgroup.procs", (uint64_t)pid);
}

int group_limit(int groups_fd, pid_t group, uint64_t tasks)
{
    return number_write(groups_fd, group, "pids.max", tasks);
}

/* The kernel lists them in the order of their ids, so parents come before their children. */
static struct string_list members_list(int groups_fd, pid_t group, struct arena *arena)
{
    struct string_list pids = {0};
    char *rest = NULL;

    file_read(groups_fd, arena_format(arena, "%d/cgroup.procs", group), arena, 16 * MIB, &rest,
              NULL);
    for (const char *line; (line = strsep(&rest, "\n")) != NULL;)
        if (pid_of(line) > 1)
            string_list_add(&pids, arena, "%s", line);
    return pids;
}

static char *stat_read(const char *pid, struct arena *arena)
{
    char text[1024] = "";

    file_peek(AT_FDCWD, arena_format(arena, "/proc/%s/stat", pid), text, sizeof(text));
    return arena_string(arena, text);
}

static uint64_t resident_bytes(const char *pid, struct arena *arena)
{
    return proc_stat_field(stat_read(pid, arena), STAT_RESIDENT_PAGES) * (uint64_t)getpagesize();
}

struct frame_usage group_measure(int groups_fd, pid_t group, bool measures_memory)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct frame_usage usage = {.tasks = (uint32_t)number_read(groups_fd, group, "pids.current")};

    if (!measures_memory)
        return usage;

    struct string_list pids = members_list(groups_fd, group, arena);
    usage.cpu_us = (int64_t)number_read(groups_fd, group, "cpuacct.usage") / 1000;
    for (size_t i = 0; i < pids.count; i++)
        usage.resident_bytes += resident_bytes(pids.items[i], arena);
    return usage;
}

static bool kill_round(int groups_fd, pid_t group)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list pids = members_list(groups_fd, group, arena);

    for (size_t i = 0; i < pids.count; i++)
        kill(pid_of(pids.items[i]), SIGKILL);
    return pids.count > 0;
}

void group_kill(int groups_fd, pid_t group)
{
    int64_t until_ms = clock_steady_ms() + PATIENCE_MS;

    group_limit(groups_fd, group, 0);
    while (kill_round(groups_fd, group) && clock_steady_ms() < until_ms)
        usleep(RETRY_US);
}

struct string_list groups_list(int groups_fd, pid_t ignored, struct arena *arena)
{
    struct string_list names = {0};
    struct string_list groups = {0};

    folder_list(groups_fd, ".", arena, GROUPS_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++) {
        pid_t group = pid_of(names.items[i]);

        if (!isdigit((unsigned char)names.items[i][0]) || group == ignored)
            continue;
        if (number_read(groups_fd, group, "pids.current") > 0)
            string_list_add(&groups, arena, "%s", names.items[i]);
        else if (kill(group, 0) < 0)
            unlinkat(groups_fd, names.items[i], AT_REMOVEDIR);
    }
    return groups;
}

pid_t groups_kill_largest(int groups_fd, pid_t ignored)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list groups = groups_list(groups_fd, ignored, arena);
    uint64_t most_bytes = 0;
    pid_t largest = 0;
    pid_t its_group = 0;

    for (size_t i = 0; i < groups.count; i++) {
        struct string_list pids = members_list(groups_fd, pid_of(groups.items[i]), arena);

        for (size_t j = 0; j < pids.count; j++) {
            uint64_t bytes = resident_bytes(pids.items[j], arena);

            if (bytes <= most_bytes)
                continue;
            most_bytes = bytes;
            largest = pid_of(pids.items[j]);
            its_group = pid_of(groups.items[i]);
        }
    }
    if (largest != 0)
        kill(largest, SIGKILL);
    return its_group;
}

/* Returns whether all the processes were still. Parents stop first, so that no shell sees its
 * child stop. */
static bool freeze_round(int groups_fd, pid_t ignored, struct string_list *stopped,
                         struct arena *stopped_arena)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list groups = groups_list(groups_fd, ignored, arena);
    bool are_still = true;

    for (size_t i = 0; i < groups.count; i++) {
        struct string_list pids = members_list(groups_fd, pid_of(groups.items[i]), arena);

        for (size_t j = 0; j < pids.count; j++) {
            if (strchr("TtZX", proc_stat_state(stat_read(pids.items[j], arena))) != NULL)
                continue;
            are_still = false;
            if (kill(pid_of(pids.items[j]), SIGSTOP) == 0 &&
                !string_list_has(stopped, pids.items[j]))
                string_list_add(stopped, stopped_arena, "%s", pids.items[j]);
        }
    }
    return are_still;
}

void groups_freeze(int groups_fd, pid_t ignored, struct string_list *stopped, struct arena *arena)
{
    int64_t until_ms = clock_steady_ms() + PATIENCE_MS;

    while (!freeze_round(groups_fd, ignored, stopped, arena) && clock_steady_ms() < until_ms)
        usleep(RETRY_US);
}

void groups_thaw(const struct string_list *stopped)
{
    for (size_t i = stopped->count; i-- > 0;)
        kill(pid_of(stopped->items[i]), SIGCONT);
}
