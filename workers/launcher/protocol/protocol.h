/* protocol.h: Defines the messages that a worker and its launcher exchange.
 *
 * The launcher runs a number of executors. An executor builds a sandbox, parks it, runs one job in
 * it, tears it down, and starts again. Each has its own packet socket to the worker:
 *
 *     executor: READY (or FAILED)
 *     worker:   START [SIGNAL...] [STOP]
 *     executor: [PROCESS] [LISTENING...] ENDED
 *
 * In between, an executor sends ACTIVITY and takes PAUSE, RESUME and COUNT_PAUSES, for the worker's
 * scheduler. The launcher's last socket is not an executor's: it takes EXECUTOR, and starts one
 * more executor.
 *
 * For held sandboxes the launcher has one socket, and takes HOLD on it. Each sandbox then has an
 * init process with a socket of its own, which makes executors inside the sandbox when it is asked
 * to:
 *
 *     init:   [LISTENING...] READY (or FAILED)
 *     worker: [EXECUTOR | DRAIN]..., and then it hangs up
 *
 * Such an executor exits after an ENDED that has `has_leftovers`.
 *
 * The two programs are built together; the packets' sizes guard against a mixed installation. */
#pragma once
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

#include "workers/isolation/outcome.h"
#include "workers/isolation/view.h"

#define EXECUTORS_MAX 2048

/* These are the values of the launcher's first argument. In the unconfined mode, a job gets only a
 * cgroup and a folder. */
#define MODE_SANDBOX "sandbox"
#define MODE_UNCONFINED "unconfined"
#define MODE_HELD "held"
/* Descriptor 3 holds an ArchiveOrder, and 4 takes an ArchiveReport. */
#define MODE_ARCHIVE "archive"
/* This is pid 1 inside a gVisor sandbox. */
#define MODE_AGENT "agent"
/* The agent's arguments come in threes: one of these words, a path, and what to show there. */
#define AGENT_LINK "link"
#define AGENT_BIND "bind"
#define AGENT_BIND_READ_ONLY "read-only"
/* The path already has a read-only mount of runsc's, which stays if the kernel cannot bind one. */
#define AGENT_REBIND_READ_ONLY "read-only-if-able"

/* Later releases of runsc keep their other programs in this folder, beside runsc. */
#define GVISOR_SIDECARS_NAME "gvisor-bin"
/* A gVisor sandbox's layout has these roots. gVisor mounts a /dev of its own, so jobs see only the
 * first, which is the launcher. */
#define GVISOR_AGENT_PATH "/dev/init"
#define GVISOR_RUNSC_PATH "/dev/runsc"
#define GVISOR_SIDECARS_PATH "/dev/" GVISOR_SIDECARS_NAME
#define GVISOR_SAVING_PATH "/dev/saving"
/* A failure with this step gives its reason in words. */
#define STEP_GVISOR "run gVisor"
/* These steps fail under an old runsc. The failure's `path` is a view for the first, and a user's
 * name for the second. */
#define STEP_VIEW_LOCKS "share the locks of"
#define STEP_SHARED_PROC "hide the processes of"

/* How many jobs can run in one held sandbox at once. */
#define HELD_EXECUTORS_MAX 256
/* Each of those jobs has two processes of ours: its executor, and its entry process or collector.
 */
#define HELD_EXECUTOR_TASKS 2
/* These are names in a held sandbox's folder on the host. */
#define HELD_HOME_NAME "home"
#define HELD_CHECKPOINTS_NAME "checkpoints"
#define HELD_FORKED_NAME "forked"

/* These are the parts of a home on an image, which workers/linux/home.h describes. */
#define HOME_DIGEST_NAME "image"
#define HOME_SANDBOX_NAME "sandbox"
#define HOME_LAYER_NAME "layer"
#define HOME_UPPER_PATH HOME_LAYER_NAME "/upper"

/* Overlayfs keeps its own attributes under this prefix. It uses the second one to mark a folder
 * that hides those beneath it, and marks a removed file with a *whiteout*, a device whose number is
 * 0. */
#define OVERLAY_ATTRIBUTE_PREFIX "user.overlay."
#define OPAQUE_ATTRIBUTE OVERLAY_ATTRIBUTE_PREFIX "opaque"

#define OWN_PATH_SIZE 256

/* Where the runner of inline Python finds JOB_FD_NOTE. */
#define INLINE_NOTE_FD 3

/* The step that fails if a host folder's owner cannot be mapped to the job's user. */
#define STEP_OWNERSHIP "write as the owner of"

/* The writable layer is mounted here until a sandbox has combined it with its image. */
#define IMAGE_LAYER_PATH "/.layer"
/* On an image, any of the image's users can work in SANDBOX_HOME. */
#define IMAGE_HOME_MODE 0777

/* The descriptors that come with START. Those that the job does not need are -1. */
enum job_fd {
    JOB_FD_STDIN,
    JOB_FD_STDOUT,
    JOB_FD_STDERR,
    JOB_FD_PLAN,  /* A file that holds a packed Plan. */
    JOB_FD_FILES, /* Gives the contents of chunked files. */
    JOB_FD_BUILT, /* Gives the contents of what the compiler made. */
    JOB_FD_NOTE,  /* Takes the name that inline Python was refused, a CellReport or a warm_note. */
    JOB_FD_WARM,  /* The sealed file of a warm Python. */
    JOB_FD_FETCHED,  /* Takes the contents of fetched files. */
    JOB_FD_MANIFEST, /* A file that takes a packed Manifest. */
    JOB_FD_COUNT,
};

/* Zero means no limit for wall_us, cpu_us, stack_bytes and cpus. */
struct job_limits {
    int64_t wall_us;
    int64_t cpu_us;
    uint64_t memory_bytes;
    uint64_t stack_bytes;
    uint64_t disk_bytes;
    uint64_t tasks;
    double cpus;
};

/* Says whether a held sandbox has room on its disk when a job starts. */
struct disk_status {
    bool lacks_room; /* There is no room for the order's `write_bytes`. */
    bool forbids_writing;
    bool forbids_creating;
};

/* The descriptors that come with HOLD. */
enum hold_fd {
    HOLD_FD_WORKER, /* The init process's socket. */
    HOLD_FD_LAYOUT, /* A file that holds a packed Layout. */
    HOLD_FD_FOLDER, /* The sandbox's folder on the host. */
    HOLD_FD_COUNT
};

enum order_kind {
    ORDER_START,
    ORDER_SIGNAL,
    ORDER_STOP,
    ORDER_RESIZE,
    ORDER_PAUSE,
    ORDER_RESUME,
    /* From now on, all the time that the job has been paused counts as wall time. */
    ORDER_COUNT_PAUSES,
    ORDER_HOLD,
    ORDER_SAVE,     /* A held sandbox saves its processes, if it can, and stops. */
    ORDER_EXECUTOR, /* Comes with the new executor's socket. */
    ORDER_DRAIN,    /* Comes with a pipe that a job's leftover processes still write to. */
    ORDER_COLLECT,  /* Only from a gVisor sandbox's supervisor to a job's runner. */
};

struct order {
    enum order_kind kind;
    int signal;
    unsigned executor_number; /* For EXECUTOR, when it is sent to a launcher. */
    bool reports_start; /* The job's clocks wait for STARTED, because it has work to do first. */
    bool reports_process_id;
    bool has_terminal;
    bool is_background;   /* If its sandbox saves its processes, the job's are among them. */
    bool tells_loss;      /* As in struct run. */
    uint64_t session_key; /* As in struct run. */
    uint16_t rows;
    uint16_t columns;
    bool is_inline; /* No new processes, no sockets, and no writing outside the home. */
    bool is_operation;
    char user[LOGIN_NAME_MAX]; /* As in the plan. */
    /* The sandbox listens on these ports of its loopback, and the worker accepts the connections.
     * The list ends at the first zero. */
    uint16_t ports[SANDBOX_PORTS_MAX];
    struct job_limits limits;
    struct disk_parameters disk_parameters; /* With HOLD. */
    uint64_t write_bytes;           /* In a held sandbox: what the job's request would write. */
    bool writes_only_that;          /* It runs no program, so it cannot write more. */
    struct disk_status disk_status; /* Its executor adds this. */
    /* This folder is removed after the job. For an unconfined job it is the home, and is also
     * created first. For a job in a held sandbox it holds the job's code. Otherwise it is empty. */
    char own_path[OWN_PATH_SIZE];
};

/* Says which kernel features this host offers for limiting and confining a job. */
struct host_features {
    int cgroup_version; /* 0 if there is no usable cgroup. */
    bool cgroup_has_cpu;
    int landlock_abi;          /* 0 if Landlock is not used. */
    bool reports_memory_limit; /* The sysinfo call gives a job's limit as the machine's memory. */
    bool is_unconfined;
    bool is_gvisor;
};

enum report_kind {
    REPORT_READY,
    REPORT_FAILED,
    REPORT_LISTENING, /* Comes with one listening socket. */
    REPORT_ACTIVITY,
    REPORT_PROCESS,
    REPORT_ENDED,
    REPORT_FOOTPRINT, /* Only from a held sandbox's monitor. */
    /* Only from inside a sandbox to its executor. */
    REPORT_STARTED,
    /* Only inside gVisor, to the agent. */
    REPORT_JOINING, /* Comes with one socket. */
    REPORT_COLLECTED,
};

struct footprint {
    uint64_t memory_bytes;
    uint64_t disk_bytes;
};

struct report {
    enum report_kind kind;
    struct host_features features; /* Comes with READY. */
    struct activity activity;      /* Comes with ACTIVITY. */
    int process_id;                /* Comes with PROCESS. */
    struct footprint footprint;    /* Comes with FOOTPRINT. */
    struct outcome outcome;        /* Comes with ENDED. */
    /* Comes with FAILED and ENDED. With READY, it says why there is no cgroup, or
     * why a held gVisor sandbox has lost its processes. */
    struct failure failure;
    int64_t at_us; /* When a process inside a sandbox sent it, on the steady clock. */
};
