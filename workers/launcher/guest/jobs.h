/* jobs.h: Keeps the agent's jobs. It gives each one a runner, and passes messages between that
 * runner and the supervisor. */
#pragma once
#include "workers/launcher/guest/groups.h"
#include "workers/launcher/guest/pipes.h"
#include "workers/launcher/guest/ports.h"
#include "workers/launcher/host/host.h"

#define SESSIONS_MAX 1024

struct job {
    uint32_t id; /* 0 until the runner has a job. */
    pid_t runner_pid;
    int runner_fd;
    bool is_background;
    bool runs_no_program;
    bool is_hidden; /* It is outside the pid namespace of the other jobs. */
    bool knew_session;
    bool has_ended;
    bool was_stopped;
    bool ran_out_of_memory;
};

struct jobs {
    struct tunnel *tunnel;
    const struct host *host;
    bool is_held;
    int spawner_fd; /* -1 if there is no spawner. */
    struct groups groups;
    struct pipes pipes;
    struct ports ports;

    /* This is set if /proc would show one user's variables and descriptors to another. Then root
     * cannot become another user, only one user's jobs may have processes at a time, and
     * operations are hidden from them. */
    bool separates_users;
    bool allows_setuid; /* The image's setuid programs would work on another kernel. */
    uid_t user;         /* This is the user of the latest job that was not hidden. */
    /* Other users may have processes too. Each could become root at will when it was let in. */
    bool has_several_users;

    /* This runner waits for the next job. Its `runner_pid` is 0 if there is none. */
    struct job spare;
    struct job running[HELD_EXECUTORS_MAX];
    size_t count;

    /* The shell sessions that have state here. A restored sandbox's worker has no such list. */
    uint64_t session_keys[SESSIONS_MAX];
    size_t session_count;
};

int jobs_start_spare(struct jobs *jobs, struct failure *failure);

/* Obeys a frame whose id names a job. */
void jobs_obey(struct jobs *jobs, enum frame_kind kind, uint32_t id, Bytes payload);

/* Call this when the job's runner has something to say. The job may have gone meanwhile. */
void jobs_receive(struct jobs *jobs, uint32_t id);

/* Forgets the jobs of an earlier supervisor. Their processes go on if they were in the background
 * or were left behind. The second function says whether there are any such, or any sessions. */
void jobs_abandon(struct jobs *jobs);
bool jobs_keep_processes(const struct jobs *jobs);

/* These kill the process that has the most memory, and every job's programs. */
void jobs_kill_largest(struct jobs *jobs);
void jobs_kill_all(const struct jobs *jobs);
