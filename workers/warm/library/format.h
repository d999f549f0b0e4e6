/* format.h: Defines the snapshot of a Python that has started, and how a run is given one.
 *
 * Two libraries are loaded into a run's program, after its sandbox has confined it. The capture
 * library lets Python start, and then writes the process's memory to standard output. The restore
 * library replaces a new process's memory with such a snapshot. Both have only the run's own
 * rights, so neither is trusted, and nothing outside a sandbox ever interprets a snapshot.
 *
 * A run gets one sealed file, which begins with the library. For the restore library, a
 * `struct snapshot_header` follows at SNAPSHOT_HEADER_OFFSET, and then the saved pages. */
#pragma once
#include <stdint.h>

#include "workers/isolation/warm_fds.h"

/* These variables come first in the run's environment. The libraries remove them. */
enum warm_variable {
    WARM_VARIABLE_LIBRARY,
    WARM_VARIABLE_TUNABLES,
    WARM_VARIABLE_ORDER,
    WARM_VARIABLE_COUNT,
};

/* For the capture library, this variable has three lists of words, with semicolons between them.
 * They are the modules that the language preloads, the job's imports, and the names of its late
 * variables. A late variable is left out of the snapshot, and each job adds its own value.
 *
 * For the restore library this variable is empty, or has one of the two words below. */
#define WARM_ORDER_PREFIX "SANDGATE_WARM="
/* The restored interpreter exits without running its program. */
#define WARM_ORDER_TRIAL "trial"
/* The job has files besides its code. */
#define WARM_ORDER_FILES "files"

/* After any note but the first, the program starts cold, in the same process. */
enum warm_note {
    WARM_NOTE_RESTORED = 'R',
    WARM_NOTE_DECLINED = 'D', /* With the job's own files, Python would have started otherwise. */
    WARM_NOTE_STALE = 'S',    /* A file that the interpreter has read is no longer the same. */
    WARM_NOTE_FAILED = 'F',
};

/* The capture library exits with this if there is no snapshot, and nothing for an operator to mend.
 * Either an import has raised an exception, as it will in the job, or a late variable was read. */
#define WARM_EXIT_UNSUITABLE 3

/* This is a multiple of every page size. */
#define SNAPSHOT_ALIGNMENT 0x10000
#define SNAPSHOT_HEADER_OFFSET SNAPSHOT_ALIGNMENT
#define SNAPSHOT_REGIONS_MAX 4096
#define SNAPSHOT_FILES_MAX 6144
#define SNAPSHOT_PATH_BYTES_MAX 0x80000

enum region_kind {
    REGION_ZERO,
    REGION_WIPED,  /* It is zero, and has MADV_WIPEONFORK. Random generators keep state there. */
    REGION_FILE,   /* It maps one of `files`, and has not been changed. */
    REGION_KERNEL, /* It is the vDSO or its data, which is moved to this address. */
    /* The contents of the remaining kinds are in the snapshot. */
    REGION_SAVED,  /* It is mapped, and its pages are shared until they are written. */
    REGION_COPIED, /* It is read into anonymous memory. */
    REGION_STACK,
};

struct region {
    uintptr_t start;
    uintptr_t size;
    uint64_t offset; /* In its file, or else in the snapshot's. */
    uint16_t file;
    uint8_t protection;
    uint8_t kind;
};

enum file_use {
    FILE_READ,
    FILE_MAPPED,
    FILE_ABSENT, /* The interpreter looked for it, and did not find it. */
};

/* Describes a file or folder that the interpreter depends on. */
struct snapshot_file {
    int64_t size;
    int64_t changed_ns;
    uint32_t path; /* An offset in `paths`. */
    uint32_t use;
};

/* The restore library tells the restored interpreter about its new process with this. */
struct restoration {
    char **argv;
    char **envp; /* It still begins with our variables. */
    /* The new process's stack lies within these bounds, and no region does. */
    uintptr_t stack_start;
    uintptr_t stack_end;
    struct snapshot_header *header;
    void (*start_cold)(const struct restoration *restoration, enum warm_note note);
};

struct snapshot_header {
    /* The restore library calls this once the memory and the thread pointer are in place. */
    void (*resume)(const struct restoration *restoration);
    uintptr_t thread_pointer;
    uintptr_t vdso;
    long pid;
    uint32_t region_count;
    uint32_t file_count;
    uint32_t path_bytes;
    struct region regions[SNAPSHOT_REGIONS_MAX];
    struct snapshot_file files[SNAPSHOT_FILES_MAX];
    char paths[SNAPSHOT_PATH_BYTES_MAX];
} __attribute__((aligned(SNAPSHOT_ALIGNMENT)));

#define SNAPSHOT_CHANGED_NS(facts) \
    ((facts)->st_ctim.tv_sec * 1000000000LL + (facts)->st_ctim.tv_nsec)
