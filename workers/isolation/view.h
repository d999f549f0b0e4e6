/* view.h: Defines the paths and bounds that are the same in every kind of sandbox. */
#pragma once
#include <stdint.h>

/* A job's home and working folder, unless an image or the back end chooses another. */
#define SANDBOX_HOME "/sandbox"

/* A Layout shows an image's files here. The back end makes the sandbox's root from them. */
#define IMAGE_FILES_PATH "/.image"

/* The worker listens on at most this many ports of one sandbox's loopback. */
#define SANDBOX_PORTS_MAX 32

/* Says how much of the worker's disk a held sandbox may use. */
struct disk_parameters {
    uint64_t limit_bytes;
    uint64_t reserve_bytes; /* This much of the disk must stay free. */
    char owner_digest[65];  /* Identifies the owner, whose sandboxes are counted together. */
};
