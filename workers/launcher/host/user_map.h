/* user_map.h: Maps a job's user id to an id on the host.
 *
 * An executor has a user namespace in which the launcher's own user is 0. Its jobs have another one
 * inside that, with a single id. If the launcher runs as root, that id is a *spare id*, which
 * nobody else on the host uses. If it runs as an ordinary user, it can only be that user's own id.
 *
 * On an image, both namespaces have the image's ids, and only the outer one includes the host's
 * root. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#include "proto/model/id_map.h"
#include "proto/schema.h"
#include "workers/launcher/protocol/protocol.h"

struct user_map {
    bool has_spare_ids;
    unsigned first_spare_id;
    bool spare_id_is_shared;      /* In a container with few ids, all executors use "nobody". */
    const PbIdMap *image;         /* NULL unless it is for an image. */
    unsigned other_count;         /* How many of the image's ids jobs have, besides root. */
    const PbLayoutGvisor *gvisor; /* NULL unless it is for gVisor. */
};

/* Fails with -EPERM if a job could only run as the host's root. When run as root, it drops the
 * supplementary groups. */
int user_map_init(struct user_map *map);

/* Takes the ids of the layout's image, if it has one. */
void user_map_adopt_layout(struct user_map *map, const PbLayout *layout, bool writes_host);

/* These return the job's id as the job sees it, as its executor sees it, and as the host sees it if
 * there are spare ids. */
unsigned user_map_inner_id(const struct user_map *map);
unsigned user_map_job_id(const struct user_map *map);
unsigned user_map_spare_id(const struct user_map *map, unsigned executor_number);

/* A held sandbox with no image has one user namespace, in which the job's id is SANDBOX_USER_ID.
 * Its files outlast any executor, so all held sandboxes use the spare id of this fixed executor
 * number. */
#define HELD_EXECUTOR_NUMBER HELD_SPARE_NUMBER
_Static_assert(HELD_EXECUTOR_NUMBER >= EXECUTORS_MAX, "no executor has the held sandboxes' id");

/* Each is called by the parent of the process that has just got a new user namespace. */
int user_map_apply_to_executor(const struct user_map *map, unsigned executor_number,
                               pid_t executor_pid);
int user_map_apply_to_held_init(const struct user_map *map, pid_t held_init_pid);
/* Makes a user namespace with those maps and no process in it. */
int user_namespace_make(const char *users, const char *groups, int *ret_fd);

/* Makes the user namespace for the jobs of an executor, or of a held sandbox on an image. */
int user_map_make_for_jobs(const struct user_map *map, int *ret_fd);

/* Makes the user namespace that runsc runs in. It has the ids of a sandbox's jobs, and also a root
 * and a "nobody", which runsc needs. None of them is the host's root. */
int user_map_make_for_runsc(const struct user_map *map, int *ret_fd);

/* Returns runsc's root as its executor sees it. */
unsigned user_map_runsc_id(const struct user_map *map);
