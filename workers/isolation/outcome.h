/* outcome.h: Describes what a job is doing in its sandbox, and how it ended. Every isolation back
 * end reports in these terms, and isolation/verdict.c turns them into a result. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Describes something that could not be done, as "cannot STEP PATH: strerror(error_number)". If the
 * number is zero, `path` gives the reason in words. */
struct failure {
    char step[64];
    char path[256];
    int error_number;
    /* For ENDING_INTERPRETER_MISSING, this is what the script names. It is empty for a binary. */
    char interpreter[128];
};

enum ending {
    ENDING_BY_ITSELF,
    ENDING_STOPPED,
    ENDING_WALL_LIMIT,
    ENDING_CPU_LIMIT,
    ENDING_MEMORY_LIMIT,
    ENDING_TASK_LIMIT,
    ENDING_DISK_LIMIT,
    ENDING_HOST_MEMORY,
    ENDING_SANDBOX_DIED,
    /* With these five, the program never started, and a failure says why. */
    ENDING_EXEC_FAILED,
    ENDING_INTERPRETER_MISSING,
    ENDING_PATH_FAILED,
    ENDING_USER_FAILED,
    ENDING_SETUP_FAILED,
    /* These end a file operation or a connection in a held sandbox. */
    ENDING_CALL_FAILED,
    ENDING_EDIT_MISSED,
    ENDING_EDIT_AMBIGUOUS,
    ENDING_BAD_PATTERN,
    ENDING_PORT_CLOSED,
    /* A notebook cell did not start, because its session has no kernel. */
    ENDING_NO_KERNEL,
};

/* Whether the files that a job asked to fetch are collected after that ending. */
static inline bool ending_leaves_files(enum ending ending)
{
    return ending == ENDING_BY_ITSELF || ending == ENDING_WALL_LIMIT ||
           ending == ENDING_CPU_LIMIT || ending == ENDING_MEMORY_LIMIT ||
           ending == ENDING_TASK_LIMIT || ending == ENDING_DISK_LIMIT;
}

struct outcome {
    enum ending ending;
    int wait_status;
    int64_t wall_us;
    int64_t paused_us;
    int64_t cpu_us;
    uint64_t memory_peak_bytes;
    /* These are only for a held sandbox. */
    bool knew_session;  /* Its shell session had state from before the sandbox last started. */
    bool has_leftovers; /* Some of the job's processes are still running. */
    bool is_disk_full;  /* The job passed the disk quota, or was kept from writing. */
};

/* Describes what a running job is doing. */
struct activity {
    bool is_asleep;
    bool is_paused; /* It woke and took more memory, so the back end paused it by itself. */
    bool has_alarm; /* One of its processes has a handler for SIGALRM. */
    uint64_t memory_peak_bytes;
};
