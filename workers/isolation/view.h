/* view.h: Defines the paths and bounds that are the same in every kind of sandbox. */
#pragma once
#include <stdint.h>

/* A job's home and working folder, unless an image or the back end chooses another. */
#define SANDBOX_HOME "/sandbox"

/* A held sandbox can show folders of its home here too. */
#define SANDBOX_VIEWS_PATH "/mnt"

/* A held sandbox with a login name shows its home in this folder too, under that name. */
#define SANDBOX_HOMES_PATH "/home"

/* A sandbox's user, group and host all have this name. */
#define SANDBOX_NAME "sandbox"
#define SANDBOX_USER_ID 1000
#define SANDBOX_HOSTS_TEXT "127.0.0.1 localhost " SANDBOX_NAME "\n::1 localhost\n"

/* A process has this much stack, unless the job has a stack limit. */
#define STACK_DEFAULT_BYTES ((size_t)8 * 1024 * 1024)

/* This folder holds only links. It is the one part of /etc that is shown as it is on the host. */
#define SANDBOX_ALTERNATIVES_PATH "/etc/alternatives"

/* A sandbox's /etc/ld.so.preload is a link to this file, which exists only if the back end's kernel
 * needs programs to load a library. */
#define SANDBOX_PRELOAD_PATH "/dev/ld.so.preload"

/* Without an image, a sandbox shows these host folders read-only, if the host has them. The first
 * hold the installed programs. Those in /var hold what packages build when they are installed, such
 * as TeX's formats, and the last describes the processors. */
#define SANDBOX_RUNTIME_PATHS                                                                  \
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", SANDBOX_ALTERNATIVES_PATH, \
        "/var/cache/fontconfig", "/var/lib/aspell", "/var/lib/gems", "/var/lib/ghc",           \
        "/var/lib/ghostscript", "/var/lib/ispell", "/var/lib/libreoffice", "/var/lib/texmf",   \
        "/sys/devices/system/cpu"

/* A Layout shows an image's files here. The back end makes the sandbox's root from them. */
#define IMAGE_FILES_PATH "/.image"

/* A compiler that starts from a cache sees it here. */
#define COMPILER_CACHE_PATH "/.sandgate-cache"

/* The worker listens on at most this many ports of one sandbox's loopback. */
#define SANDBOX_PORTS_MAX 32

/* Says how much of the worker's disk a held sandbox may use. */
struct disk_parameters {
    uint64_t limit_bytes;
    uint64_t reserve_bytes; /* This much of the disk must stay free. */
    char owner_digest[65];  /* Identifies the owner, whose sandboxes are counted together. */
};
