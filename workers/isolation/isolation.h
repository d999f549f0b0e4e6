/* isolation.h: This is the interface between the worker and an isolation back end, which is the
 * code that builds sandboxes and runs jobs in them.
 *
 * linux/backend.c has two back ends: the Linux sandbox, and the unconfined driver. main.c opens one
 * of them, and also gvisor/backend.c if the host can run it. Each job's assignment chooses. No
 * other code asks which back end it has, only what its features are. */
#pragma once
#include "base/loop.h"
#include "base/string_list.h"
#include "workers/isolation/run.h"

#define USER_NAME_SIZE 256

/* Says what a back end can enforce on this host. A job that needs more is refused. */
struct isolation_features {
    bool confines; /* It controls what a job sees: folders, images, the network and system calls. */
    bool enforces_limits;  /* It holds memory and tasks exactly, and not just by best effort. */
    bool shares_cpus;      /* It can hold a job to a fraction of a processor. */
    bool forbids_deletion; /* It can let a job write to a folder but not delete from it. */
    bool shares_locks;     /* A job's file locks hold against the host and other sandboxes. */
    bool limits_held_cpus; /* It can give a job fewer processors than its held sandbox has. */
    bool keeps_processes;  /* A held sandbox's processes outlast a stop, a restore and a fork. */
    PbEnforced enforced;   /* What results say about how their limits were held. */
};

struct isolation_settings {
    struct event_base *loop;
    unsigned slots;    /* How many runs are usual at once. */
    unsigned runs_max; /* How many there may be. */
    /* No sandbox may show these. They must outlive the back end. */
    struct string_list hidden_paths;
    /* A hidden folder for what the back end wants to keep between starts, or NULL. */
    const char *cache_path;

    struct isolation *base; /* For a back end that is opened on top of another. Close that last. */

    void (*on_broken)(void *context);  /* The back end can start no more runs. */
    void (*on_warning)(void *context); /* The answer of `list_warnings` has changed. */
    void *context;
};

/* An open back end. Its own structure starts with this. */
struct isolation {
    const struct isolation_backend *backend;
    struct isolation_features features;
    char user_name[USER_NAME_SIZE]; /* The user that a run is, unless it is on an image. */
};

/* Prints one line of 'sandgate doctor'. `mark` is "ok", "note", "WARN" or empty. */
typedef void finding_fn(const char *mark, const char *topic, const char *text);

struct isolation_backend {
    /* Builds a first sandbox, and so finds the features, or why this host cannot isolate. It is the
     * only function that may block, so call it before the loop runs. */
    int (*open)(const struct isolation_settings *settings, struct isolation **ret_isolation,
                struct error *error);
    /* Ends every run without a callback. Free the held instances first. */
    void (*close)(struct isolation *isolation);

    /* Returns the path that a new run will see as its home. */
    const char *(*choose_home)(struct arena *arena);
    /* Starts the run in a new sandbox, as soon as one is ready. If this fails, there is no
     * callback. */
    int (*start)(struct isolation *isolation, struct run *run);

    /* Returns a text that changes when the kernel of its sandboxes is replaced. A back end that
     * uses the host's kernel leaves this member NULL. */
    char *(*identify_kernel)(const struct isolation *isolation, struct arena *arena);

    /* Adds a sentence for each thing that is slower or weaker than it should be. */
    void (*list_warnings)(const struct isolation *isolation, struct string_list *warnings,
                          struct arena *arena);

    /* Prints what 'sandgate doctor' should say about this back end on this host. It may be NULL. */
    void (*describe)(const struct isolation *isolation, finding_fn *print);
    /* Starts a warm interpreter for that Python run, and returns why it failed, or NULL. A back end
     * that has no warm starts leaves this member NULL. */
    const char *(*try_warm)(struct isolation *isolation, const struct run *run,
                            struct arena *arena);

    const struct held_backend *held; /* NULL if it cannot hold sandboxes. */
};

/* Refuses a job's limits if they cannot be enforced inside a held sandbox with those limits. */
int isolation_check_held_limits(const struct isolation *isolation, const PbLimits *limits,
                                const PbLimits *sandbox_limits, struct error *error);

/* Refuses limits that the back end cannot enforce on this host. Accepts NULL limits. */
int isolation_check_limits(const struct isolation *isolation, const PbLimits *limits,
                           struct error *error);

enum instance_state {
    INSTANCE_STARTING,
    INSTANCE_RUNNING,
    INSTANCE_STOPPING,
    INSTANCE_GONE, /* It has no process left. */
};

/* A held sandbox from its start until it is stopped. The back end's own structure starts with
 * this. */
struct instance {
    enum instance_state state;
    bool has_started;
    struct isolation_features features; /* Valid once it has started. */
    struct error setup_error;           /* Valid if it is gone and never started. */
    char processes_lost[256]; /* Why it started without the processes that it had, or empty. */
    /* What it uses, as it was last measured. Both are 0 before that. */
    uint64_t memory_bytes;
    uint64_t disk_bytes;
};

struct instance_settings {
    const char *folder;
    const PbLayout *layout;
    const PbLimits *limits; /* For the sandbox as a whole. */
    struct disk_parameters disk;
    uint16_t ports[SANDBOX_PORTS_MAX]; /* As in struct run. */
    void (*on_listening)(void *context, int listener_fd);
    void *context;
    struct event *changed; /* Activated whenever the instance's state changes. */
    /* Saved processes go on only if they were started with the same digest. It may be NULL. */
    const char *rights_digest;
};

/* Work on a held sandbox's saved state. The back end's own structure starts with this. */
struct archiving {
    const PbArchiveReport *report; /* NULL until the work is done. */
};

/* The part of a back end that holds sandboxes. Each sandbox has a folder on the worker's disk. Only
 * the back end knows what is in that folder. */
struct held_backend {
    /* Makes the folder of a new sandbox, if it does not exist. */
    int (*create)(const char *folder);
    bool (*exists)(const char *folder);
    /* Returns the digest of the image that a sandbox was made on, or NULL if it has none yet. */
    const char *(*find_image)(const char *folder, struct arena *arena);

    int (*start)(struct isolation *isolation, const struct instance_settings *settings,
                 struct instance **ret_instance, struct error *error);
    /* Starts a run in an instance that is running. If this fails, there is no callback. */
    int (*exec)(struct instance *instance, struct run *run);
    /* Reads and drops whatever a finished run's leftover processes write to that pipe. */
    void (*discard_output)(struct instance *instance, int fd);
    /* These suspend the processes of a running instance, and let them go on. Either may be
     * repeated. */
    int (*suspend)(struct instance *instance, const char *folder);
    void (*resume)(struct instance *instance);
    /* Ends the instance's processes. Its runs end, and then it is gone. */
    void (*stop)(struct instance *instance);
    /* Does the same, but a back end that keeps processes saves them first. Call it before the runs
     * are stopped. */
    void (*save)(struct instance *instance);
    /* Ends whatever is left without a callback. */
    void (*free)(struct instance *instance);

    /* Starts a checkpoint, a restore, a fork or a removal. `done` is activated when there is a
     * report, which is also how a failure to start is told. */
    struct archiving *(*archive)(struct isolation *isolation, const PbArchiveOrder *order,
                                 struct event *done);
    /* Interrupts the work if it is not done. */
    void (*archiving_free)(struct archiving *archiving);
};
