#include "workers/launcher/host/user_map.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>

#include "base/file.h"
#include "base/memory.h"
#include "workers/launcher/protocol.h"

/* Above the ranges that distributions and systemd hand out, and below 2^31. */
#define SPARE_ID_FIRST 0x70000000U
#define SPARE_ID_COUNT 4096
#define NOBODY_ID 65534

/* What `id` is outside our own user namespace; -1 if it does not exist here. */
static long long outer_id_of(unsigned id)
{
    char map[4096];
    char *next = map;

    file_peek(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map));
    for (;;) {
        long long first = strtoll(next, &next, 10);
        long long outer = strtoll(next, &next, 10);
        long long count = strtoll(next, &next, 10);

        if (count == 0)
            return -1;
        if (id >= first && id - first < count)
            return outer + (id - first);
    }
}

int user_map_init(struct user_map *map)
{
    *map = (struct user_map){0};
    if (geteuid() == 0 && outer_id_of(SPARE_ID_FIRST + SPARE_ID_COUNT) >= 0)
        *map = (struct user_map){.has_spare_ids = true, .first_spare_id = SPARE_ID_FIRST};
    else if (geteuid() == 0 && outer_id_of(NOBODY_ID) >= 0)
        *map = (struct user_map){true, NOBODY_ID, .spare_id_is_shared = true};

    if (map->has_spare_ids)
        return errno_status(setgroups(0, NULL));
    return outer_id_of(geteuid()) > 0 ? 0 : -EPERM;
}

unsigned user_map_job_id(const struct user_map *map)
{
    return map->has_spare_ids ? SANDBOX_USER_ID : 0;
}

unsigned user_map_spare_id(const struct user_map *map, unsigned lane_number)
{
    return map->first_spare_id + (map->spare_id_is_shared ? 0 : lane_number);
}

static int process_set(pid_t pid, const char *name, const char *text)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return file_set(AT_FDCWD, path, text);
}

static int lane_map_write(const struct user_map *map, unsigned lane_number, pid_t pid,
                          const char *name, unsigned own_id)
{
    unsigned spare_id = user_map_spare_id(map, lane_number);
    char text[64];

    if (map->has_spare_ids)
        snprintf(text, sizeof(text), "0 %u 1\n%u %u 1\n", own_id, SANDBOX_USER_ID, spare_id);
    else
        snprintf(text, sizeof(text), "0 %u 1\n", own_id);
    return process_set(pid, name, text);
}

int user_map_apply_to_lane(const struct user_map *map, unsigned lane_number, pid_t lane_pid)
{
    int status = process_set(lane_pid, "setgroups", "deny");

    if (status == 0)
        status = lane_map_write(map, lane_number, lane_pid, "uid_map", geteuid());
    if (status == 0)
        status = lane_map_write(map, lane_number, lane_pid, "gid_map", getegid());
    return status;
}

int user_map_apply_to_keeper(const struct user_map *map, pid_t keeper_pid)
{
    if (map->has_spare_ids)
        return user_map_apply_to_lane(map, HELD_LANE_NUMBER, keeper_pid);

    AUTO_FREE char *users = string_format("%u %u 1\n", SANDBOX_USER_ID, geteuid());
    AUTO_FREE char *groups = string_format("%u %u 1\n", SANDBOX_USER_ID, getegid());
    int status = process_set(keeper_pid, "setgroups", "deny");

    if (status == 0)
        status = process_set(keeper_pid, "uid_map", users);
    return status < 0 ? status : process_set(keeper_pid, "gid_map", groups);
}

int user_map_apply_to_sandbox(const struct user_map *map, pid_t init_pid)
{
    char text[32];

    snprintf(text, sizeof(text), "%u %u 1\n", SANDBOX_USER_ID, user_map_job_id(map));
    int status = process_set(init_pid, "uid_map", text);
    return status < 0 ? status : process_set(init_pid, "gid_map", text);
}
