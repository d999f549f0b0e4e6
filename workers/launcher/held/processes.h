/* processes.h: Lists, pauses and kills a held sandbox's processes, for its monitor on the host.
 *
 * It goes through the sandbox's own /proc, so every id is one of the sandbox's, and no signal can
 * reach a process outside. */
#pragma once
#include <stdint.h>
#include <sys/types.h>

#include "base/string_list.h"

struct process {
    const char *name; /* The name of its folder in /proc. */
    pid_t pid;
    pid_t parent_pid;
    /* Its ancestor among the init process's children: an executor or a leftover process. */
    pid_t root_pid;
    unsigned depth;
    /* How much it and its dead children have written, to files or elsewhere. */
    int64_t output_bytes;
    bool is_ours;   /* It is pid 1, an executor, or a process that waits for its job. */
    bool is_active; /* One of its threads is running, or waits for the disk. */
    bool is_still;  /* None of its threads can run until it is continued. */
};

struct processes {
    struct process *items; /* Parents come before their children. */
    size_t count;
};

struct processes processes_list(int proc_fd, struct arena *arena);

/* Whether any of them belongs to a job. */
bool processes_have_work(const struct processes *processes);

/* Stops every job's processes, and waits up to 5 s for them to finish their system calls. It adds
 * those that it stopped to `stopped`. Processes that a job had stopped itself are not added. */
void processes_pause(int proc_fd, struct string_list *stopped, struct arena *arena);
void processes_continue(int proc_fd, const struct string_list *stopped);

/* Returns the job's process that has written the most since the earlier list, or NULL if none wrote
 * much. */
const struct process *processes_find_writer(const struct processes *processes,
                                            const struct processes *earlier);

/* Kills the jobs' processes that descend from that child of the init process. */
void processes_kill(int proc_fd, pid_t root_pid);

/* Returns the resident memory of the jobs' processes, added up. */
uint64_t processes_memory_bytes(int proc_fd, const struct processes *processes);

/* Returns how much the process has written to disks, or INT64_MAX if that cannot be read. */
int64_t process_written_bytes(int proc_fd, const struct process *process);
