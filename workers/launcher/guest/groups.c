#include "workers/launcher/guest/groups.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/guest/private_mount.h"
#include "workers/launcher/process/proc_text.h"

#define GROUPS_MAX 1000000
#define RETRY_US 500
#define PATIENCE_MS 2000
/* These are positions in /proc/PID/stat, as proc(5) numbers them. */
#define STAT_PARENT 4
#define STAT_RESIDENT_PAGES 24

static int number_write(int hierarchy_fd, pid_t group, const char *name, uint64_t value)
{
    AUTO_FREE char *path = string_format("%d/%s", group, name);
    AUTO_FREE char *text = string_format("%" PRIu64, value);

    return file_set(hierarchy_fd, path, text);
}

static uint64_t number_read(int hierarchy_fd, pid_t group, const char *name)
{
    AUTO_FREE char *path = string_format("%d/%s", group, name);
    char text[32] = "";

    file_peek(hierarchy_fd, path, text, sizeof(text));
    return strtoull(text, NULL, 10);
}

static pid_t pid_of(const char *name)
{
    return (pid_t)strtol(name, NULL, 10);
}

static char *stat_read(const struct groups *groups, pid_t pid, struct arena *arena)
{
    char text[1024] = "";

    file_peek(groups->proc_fd, arena_format(arena, "%d/stat", pid), text, sizeof(text));
    return arena_string(arena, text);
}

int groups_init(struct groups *groups, bool measures_usage)
{
    int status = errno_status(groups->proc_fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    if (status == 0)
        status = private_mount("cgroup", "pids", &groups->pids_fd);
    groups->cpuacct_fd = -1;
    return status < 0 || !measures_usage ? status
                                         : private_mount("cgroup", "cpuacct", &groups->cpuacct_fd);
}

static int hierarchy_add(int hierarchy_fd, pid_t group, pid_t pid)
{
    AUTO_FREE char *name = string_format("%d", group);

    if (mkdirat(hierarchy_fd, name, S_IRWXU) < 0 && errno != EEXIST)
        return -errno;
    return number_write(hierarchy_fd, group, "cgroup.procs", (uint64_t)pid);
}

/* The child does not know its id in the agent's namespace, so the kernel tells that. */
int group_join(int agent_fd)
{
    AUTO_FD int fd = -1;
    AUTO_FD int far_fd = -1;
    char unused = 0;

    if (packet_pair(&fd, &far_fd) < 0 ||
        setsockopt(far_fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        write(fd, "", 1) < 0 ||
        packet_send(agent_fd, &(struct report){REPORT_JOINING}, sizeof(struct report), &far_fd, 1) <
            0)
        return errno_status(-1);
    fd_release(&far_fd);
    return read(fd, &unused, 1) == 1 ? 0 : -EPIPE;
}

static int sender_read(int fd, struct ucred *ret_sender)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
    } control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    int status = errno_status(recvmsg(fd, &message, MSG_DONTWAIT));

    memcpy(ret_sender, control.bytes + CMSG_LEN(0), sizeof(*ret_sender));
    return status;
}

int group_admit(const struct groups *groups, int joiner_fd, pid_t *ret_group)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct ucred joiner;
    int status = sender_read(joiner_fd, &joiner);
    if (status < 0)
        return status;

    pid_t group = (pid_t)proc_stat_field(stat_read(groups, joiner.pid, arena), STAT_PARENT);
    status = group > 1 ? hierarchy_add(groups->pids_fd, group, joiner.pid) : -ESRCH;
    if (status == 0 && groups->cpuacct_fd >= 0)
        status = hierarchy_add(groups->cpuacct_fd, group, joiner.pid);
    if (status < 0)
        return status;
    *ret_group = group;
    return errno_status(write(joiner_fd, "", 1));
}

uint32_t group_count_tasks(const struct groups *groups, pid_t group)
{
    return (uint32_t)number_read(groups->pids_fd, group, "pids.current");
}

int group_limit(const struct groups *groups, pid_t group, uint64_t tasks)
{
    return number_write(groups->pids_fd, group, "pids.max", tasks);
}

/* The kernel lists them in the order of their ids, so parents come before their children. */
static struct string_list members_list(const struct groups *groups, pid_t group,
                                       struct arena *arena)
{
    struct string_list pids = {0};
    char *rest = NULL;

    file_read(groups->pids_fd, arena_format(arena, "%d/cgroup.procs", group), arena, 16 * MIB,
              &rest, NULL);
    for (const char *line; (line = strsep(&rest, "\n")) != NULL;)
        if (pid_of(line) > 1)
            string_list_add(&pids, arena, "%s", line);
    return pids;
}

static uint64_t resident_bytes(const struct groups *groups, const char *pid, struct arena *arena)
{
    return proc_stat_field(stat_read(groups, pid_of(pid), arena), STAT_RESIDENT_PAGES) *
           (uint64_t)getpagesize();
}

struct frame_usage group_measure(const struct groups *groups, pid_t group)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct frame_usage usage = {.tasks = group_count_tasks(groups, group)};

    if (groups->cpuacct_fd < 0)
        return usage;

    struct string_list pids = members_list(groups, group, arena);
    usage.cpu_us = (int64_t)number_read(groups->cpuacct_fd, group, "cpuacct.usage") / 1000;
    for (size_t i = 0; i < pids.count; i++)
        usage.resident_bytes += resident_bytes(groups, pids.items[i], arena);
    return usage;
}

static bool kill_round(const struct groups *groups, pid_t group)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list pids = members_list(groups, group, arena);

    for (size_t i = 0; i < pids.count; i++)
        kill(pid_of(pids.items[i]), SIGKILL);
    return pids.count > 0;
}

void group_kill(const struct groups *groups, pid_t group)
{
    int64_t until_ms = clock_steady_ms() + PATIENCE_MS;

    group_limit(groups, group, 0);
    while (kill_round(groups, group) && clock_steady_ms() < until_ms)
        usleep(RETRY_US);
}

static void group_remove(const struct groups *groups, const char *name)
{
    unlinkat(groups->pids_fd, name, AT_REMOVEDIR);
    unlinkat(groups->cpuacct_fd, name, AT_REMOVEDIR);
}

struct string_list groups_list(const struct groups *groups, pid_t ignored, struct arena *arena)
{
    struct string_list names = {0};
    struct string_list used = {0};

    folder_list(groups->pids_fd, ".", arena, GROUPS_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++) {
        pid_t group = pid_of(names.items[i]);

        if (!isdigit((unsigned char)names.items[i][0]) || group == ignored)
            continue;
        if (group_count_tasks(groups, group) > 0)
            string_list_add(&used, arena, "%s", names.items[i]);
        else if (kill(group, 0) < 0)
            group_remove(groups, names.items[i]);
    }
    return used;
}

pid_t groups_kill_largest(const struct groups *groups, pid_t ignored)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list used = groups_list(groups, ignored, arena);
    uint64_t most_bytes = 0;
    pid_t largest = 0;
    pid_t its_group = 0;

    for (size_t i = 0; i < used.count; i++) {
        struct string_list pids = members_list(groups, pid_of(used.items[i]), arena);

        for (size_t j = 0; j < pids.count; j++) {
            uint64_t bytes = resident_bytes(groups, pids.items[j], arena);

            if (bytes <= most_bytes)
                continue;
            most_bytes = bytes;
            largest = pid_of(pids.items[j]);
            its_group = pid_of(used.items[i]);
        }
    }
    if (largest != 0)
        kill(largest, SIGKILL);
    return its_group;
}

/* Returns whether all the processes were still. Parents stop first, so that no shell sees its
 * child stop. */
static bool freeze_round(const struct groups *groups, pid_t ignored, struct string_list *stopped,
                         struct arena *stopped_arena)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list used = groups_list(groups, ignored, arena);
    bool are_still = true;

    for (size_t i = 0; i < used.count; i++) {
        struct string_list pids = members_list(groups, pid_of(used.items[i]), arena);

        for (size_t j = 0; j < pids.count; j++) {
            if (strchr("TtZX", proc_stat_state(stat_read(groups, pid_of(pids.items[j]), arena))) !=
                NULL)
                continue;
            are_still = false;
            if (kill(pid_of(pids.items[j]), SIGSTOP) == 0 &&
                !string_list_has(stopped, pids.items[j]))
                string_list_add(stopped, stopped_arena, "%s", pids.items[j]);
        }
    }
    return are_still;
}

void groups_freeze(const struct groups *groups, pid_t ignored, struct string_list *stopped,
                   struct arena *arena)
{
    int64_t until_ms = clock_steady_ms() + PATIENCE_MS;

    while (!freeze_round(groups, ignored, stopped, arena) && clock_steady_ms() < until_ms)
        usleep(RETRY_US);
}

void groups_thaw(const struct string_list *stopped)
{
    for (size_t i = stopped->count; i-- > 0;)
        kill(pid_of(stopped->items[i]), SIGCONT);
}
