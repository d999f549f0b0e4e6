/* process.h: Deals with what the kernel keeps for a process besides its memory. A little of that is
 * carried into each restored process. The rest must still be as it was when the program started. */
#pragma once
#include <limits.h>
#include <linux/prctl.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "workers/warm/library/dump.h"

/* A snapshot carries none of these. */
struct process_settings {
    char folder[PATH_MAX];
    struct rlimit limits[RLIM_NLIMITS];
    cpu_set_t processors;
    mode_t umask;
    int priority;
};

/* This is the kernel's own struct sigaction. The C library's function would refuse the signals that
 * its threads use. */
struct signal_action {
    void (*handler)(int);
    uint64_t rest[3];
};

struct process {
    struct process_settings first_settings;
    int first_open_count;
    int first_input_bytes;

    struct prctl_mm_map layout;
    struct signal_action actions[NSIG];
    stack_t signal_stack;
    pid_t *thread_id;
    void *robust_list;
    size_t robust_list_size;
};

/* Call this before the program starts. */
void process_init(struct process *process);

/* Call this before dump_write. Returns NULL, or why the process cannot be restored. */
const char *process_save(struct process *process, struct dump *dump);

/* Call this first in a restored process. If it succeeds, the heap can grow again. */
bool process_restore_layout(struct process *process, const struct restoration *restoration);

/* Restores the rest, and frees the new process's own stack. `restoration` is then invalid. */
void process_restore_rest(const struct process *process, const struct restoration *restoration);
