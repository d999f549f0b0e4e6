#include "workers/launcher/host/user_map.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "proto/model/id_map.h"

/* Without an image, runsc's root has this id in an executor, and its "nobody" has the next. */
#define RUNSC_ROOT_ID 1

int user_map_init(struct user_map *map)
{
    *map = (struct user_map){0};
    if (geteuid() == 0 && id_outside(SPARE_ID_FIRST + SPARE_ID_COUNT) >= 0)
        *map = (struct user_map){.has_spare_ids = true, .first_spare_id = SPARE_ID_FIRST};
    else if (geteuid() == 0 && id_outside(NOBODY_ID) >= 0)
        *map = (struct user_map){true, NOBODY_ID, .spare_id_is_shared = true};

    if (map->has_spare_ids)
        return errno_status(setgroups(0, NULL));
    return id_outside(geteuid()) > 0 ? 0 : -EPERM;
}

void user_map_adopt_layout(struct user_map *map, const PbLayout *layout, bool writes_host)
{
    map->gvisor = layout->gvisor;
    if (layout->image == NULL)
        return;

    map->image = layout->image->ids;
    /* Without root, a job that can write to a host folder gets only one id. Otherwise it could give
     * that folder's files to other ids. */
    map->other_count = writes_host && !map->has_spare_ids ? 0 : map->image->other_count;
}

unsigned user_map_inner_id(const struct user_map *map)
{
    return map->image != NULL ? 0 : SANDBOX_USER_ID;
}

unsigned user_map_job_id(const struct user_map *map)
{
    return map->has_spare_ids ? user_map_inner_id(map) : 0;
}

unsigned user_map_spare_id(const struct user_map *map, unsigned executor_number)
{
    if (map->image != NULL)
        return map->image->root_user;
    return map->first_spare_id + (map->spare_id_is_shared ? 0 : executor_number);
}

static char *executor_lines(const struct user_map *map, unsigned executor_number, unsigned own_id)
{
    if (!map->has_spare_ids)
        return string_format("0 %u 1\n", own_id);
    if (map->gvisor != NULL)
        return string_format("0 %u 1\n%u %u 1\n%u %u 2\n", own_id, SANDBOX_USER_ID,
                             user_map_spare_id(map, executor_number), RUNSC_ROOT_ID,
                             RUNSC_ID_FIRST);
    return string_format("0 %u 1\n%u %u 1\n", own_id, SANDBOX_USER_ID,
                         user_map_spare_id(map, executor_number));
}

int user_map_apply_to_executor(const struct user_map *map, unsigned executor_number,
                               pid_t executor_pid)
{
    if (map->image != NULL)
        return id_map_apply(map->image, executor_pid);
    if (map->gvisor != NULL && map->gvisor->ids != NULL)
        return id_map_apply(map->gvisor->ids, executor_pid);

    AUTO_FREE char *users = executor_lines(map, executor_number, geteuid());
    AUTO_FREE char *groups = executor_lines(map, executor_number, getegid());
    int status = map->gvisor != NULL ? 0 : id_map_deny_groups(executor_pid);

    return status < 0 ? status : id_map_write(executor_pid, users, groups);
}

int user_map_apply_to_held_init(const struct user_map *map, pid_t held_init_pid)
{
    if (map->has_spare_ids || map->image != NULL || map->gvisor != NULL)
        return user_map_apply_to_executor(map, HELD_EXECUTOR_NUMBER, held_init_pid);

    AUTO_FREE char *users = string_format("%u %u 1\n", SANDBOX_USER_ID, geteuid());
    AUTO_FREE char *groups = string_format("%u %u 1\n", SANDBOX_USER_ID, getegid());
    int status = id_map_deny_groups(held_init_pid);

    return status < 0 ? status : id_map_write(held_init_pid, users, groups);
}

static char *sandbox_lines(const struct user_map *map)
{
    if (map->other_count > 0)
        return string_format("0 0 1\n1 1 %u\n", map->other_count);
    return string_format("%u %u 1\n", user_map_inner_id(map), user_map_job_id(map));
}

/* A user namespace needs a process to create it, so a short-lived child does that. */
int user_namespace_make(const char *users, const char *groups, int *ret_fd)
{
    AUTO_FD int held_fd = -1;
    AUTO_FD int child_fd = -1;
    char nothing = 0;

    int status = packet_pair(&held_fd, &child_fd);
    if (status < 0)
        return status;

    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0)
        return errno_status(pid);
    if (pid == 0) {
        fd_release(&held_fd);
        _exit(read(child_fd, &nothing, sizeof(nothing)) < 0);
    }

    AUTO_FREE char *path = string_format("/proc/%d/ns/user", pid);
    status = id_map_write(pid, users, groups);
    if (status == 0) {
        *ret_fd = open(path, O_RDONLY | O_CLOEXEC);
        status = errno_status(*ret_fd);
    }
    fd_release(&held_fd);
    child_await(pid);
    return status;
}

int user_map_make_for_jobs(const struct user_map *map, int *ret_fd)
{
    AUTO_FREE char *lines = sandbox_lines(map);

    return user_namespace_make(lines, lines, ret_fd);
}

unsigned user_map_runsc_id(const struct user_map *map)
{
    return map->image != NULL ? 0 : RUNSC_ROOT_ID;
}

int user_map_make_for_runsc(const struct user_map *map, int *ret_fd)
{
    if (map->image != NULL)
        return user_map_make_for_jobs(map, ret_fd);

    AUTO_FREE char *lines =
        string_format("0 %u 1\n%u %u 1\n%u %u 1\n", RUNSC_ROOT_ID, SANDBOX_USER_ID,
                      user_map_job_id(map), NOBODY_ID, RUNSC_ROOT_ID + 1);
    return user_namespace_make(lines, lines, ret_fd);
}
