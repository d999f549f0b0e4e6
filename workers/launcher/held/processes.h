/* processes.h: Lists, pauses and kills a held sandbox's processes, for its monitor on the host.
 *
 * It goes through the sandbox's own /proc, so every id is one of the sandbox's, and no signal can
 * reach a process outside. */
#pragma once
#include <sys/types.h>

#include "base/string_list.h"

struct process {
    const char *name; /* In /proc. */
    pid_t pid;
    pid_t parent_pid;
    pid_t root_pid; /* The init process's child that it descends from: an executor, or a leftover
                       process. */
    unsigned depth;
    int64_t output_bytes; /* What it and its dead children have written, to files or elsewhere. */
    bool is_ours;   /* Pid 1, an executor, a job's init, or a process that waits for its job. */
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
 * those that it stopped to `stopped`, and so leaves out any that a job had stopped itself. */
void processes_pause(int proc_fd, struct string_list *stopped, struct arena *arena);
void processes_continue(int proc_fd, const struct string_list *stopped);

/* The job's process that has written the most since the earlier list; NULL if none wrote much. */
const struct process *processes_find_writer(const struct processes *processes,
                                            const struct processes *earlier);

/* Kills the jobs' processes that descend from that child of the init process. */
void processes_kill(int proc_fd, pid_t root_pid);

/* How much the process has written to disks; INT64_MAX if it hides that. */
int64_t process_written_bytes(int proc_fd, const struct process *process);
