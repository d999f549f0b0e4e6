/* frame.h: Defines the frames that a gVisor sandbox's supervisor, on the host, exchanges with the
 * agent inside it.
 *
 * They travel over the agent's standard input and output, because those are the only descriptors
 * of the host that runsc can save and restore. The supervisor trusts nothing that the agent sends,
 * so those payloads have only numbers and text. */
#pragma once
#include <linux/filter.h>

#include "base/text.h"
#include "workers/launcher/protocol/protocol.h"

#define FRAME_BYTES_MAX (64 * KIB)

enum frame_kind {
    /* The id of these names a stream. The tunnel handles them itself. */
    FRAME_DATA,
    FRAME_CREDIT, /* The receiver has written this many more bytes. */
    FRAME_END,    /* The sender has no more. */
    FRAME_RESET,  /* The receiver can take no more. */

    /* The supervisor sends these. The id of the first five names a job. */
    FRAME_START,   /* Has a frame_start. */
    FRAME_ORDER,   /* Has an order. */
    FRAME_SAMPLE,  /* Asks for USAGE. */
    FRAME_RELEASE, /* The job is over. */
    FRAME_KILL,    /* Kills its processes, and asks for DONE. */
    FRAME_HELLO,   /* Has a frame_hello, and asks for READY. */
    FRAME_FREEZE,  /* Stops the jobs' processes, and asks for DONE. */
    FRAME_THAW,
    FRAME_QUIESCE,      /* Asks for PATH... and QUIET. Neither side then sends until HELLO. */
    FRAME_KILL_LARGEST, /* Kills the process that has the most memory. */
    FRAME_KILL_ALL,     /* Kills the jobs' programs, and asks for DONE. */

    /* The agent sends these. The id of the first five names a job. */
    FRAME_PROCESS, /* Has an int32_t. */
    FRAME_STARTED,
    FRAME_USAGE, /* Has a frame_usage. */
    FRAME_ENDED, /* Has a frame_ended. */
    FRAME_COLLECTED,
    FRAME_READY,   /* Has a failure, whose step is empty if there was none. */
    FRAME_CONNECT, /* Has a frame_connect. The id names a new stream. */
    FRAME_DONE,
    FRAME_PATH, /* Has the path of a file that is mapped, or is in use and deleted. */
    /* The id is 1 if there are processes to keep. It has the reason if they cannot be saved. */
    FRAME_QUIET,
};

/* A job's streams have ids that follow from its own. The ids of connections have the top bit. */
#define STREAM_ID(job_id, job_fd) ((job_id)*16U + (job_fd))
#define CONNECTION_ID_FIRST 0x80000000U
#define JOB_ID_MAX (CONNECTION_ID_FIRST / 16 - 1)

static inline bool job_fd_is_input(enum job_fd fd)
{
    return fd == JOB_FD_STDIN || fd == JOB_FD_PLAN || fd == JOB_FD_FILES || fd == JOB_FD_BUILT ||
           fd == JOB_FD_WARM;
}

/* Makes a failure that the agent sent safe to use. */
static inline void failure_sanitize(struct failure *failure)
{
    struct failure sent = *failure;

    sent.step[sizeof(sent.step) - 1] = '\0';
    sent.path[sizeof(sent.path) - 1] = '\0';
    sent.interpreter[sizeof(sent.interpreter) - 1] = '\0';
    text_copy(failure->step, sizeof(failure->step), sent.step);
    text_copy(failure->path, sizeof(failure->path), sent.path);
    text_copy(failure->interpreter, sizeof(failure->interpreter), sent.interpreter);
}

struct frame_filter {
    unsigned short length;
    struct sock_filter code[256];
};

struct frame_hello {
    /* The supervisor knows the sandbox's jobs. Otherwise they were another supervisor's. */
    bool continues;
    bool is_held;
    bool has_image;
    bool allows_setuid;
    bool may_share_proc; /* As in the layout. */
    uint64_t tasks;      /* For the sandbox as a whole. */
    uint16_t ports[SANDBOX_PORTS_MAX];
    /* The jobs load these seccomp filters in gVisor's kernel. */
    struct frame_filter job_filter;
    struct frame_filter inline_filter;
};

struct frame_start {
    struct order order;
    uint32_t fd_mask;   /* Has a bit for each job_fd that has a stream. */
    bool stdin_is_file; /* The program must be able to seek in it, and to map it. */
};

struct frame_usage {
    int64_t cpu_us;
    uint64_t resident_bytes;
    uint32_t tasks;
    uint32_t ran_out_of_memory; /* KILL_LARGEST chose one of its processes. */
};

struct frame_ended {
    uint32_t ending;
    int32_t wait_status;
    uint32_t has_leftovers;
    uint32_t knew_session;
    struct frame_usage usage;
    struct failure failure;
};

struct frame_connect {
    uint16_t family;
    uint16_t port;
};
