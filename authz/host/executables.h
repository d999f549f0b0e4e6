/* executables.h: Records the programs that a host's administrator has approved, each pinned by its
 * path and SHA-256. */
#pragma once

#include "authz/host/record_file.h"
#include "authz/host/roots.h"
#include "base/index.h"
#include "proto/codec/digest.h"

#define CLASS_EXECUTABLE "executable"
#define CLASS_SHELL "shell"

extern const struct record_file_type executables_type;

/* Makes a record of the program that is at that absolute path now. `runtime_root` is an absolute
 * path or empty. */
int executable_examine(const char *alias, const char *logical, bool is_shell,
                       const char *runtime_root, struct arena *arena, PbExecutable **ret_executable,
                       struct error *error);

/* Refuses a program that a job could modify through one of its writable roots. */
int executable_check_place(const PbExecutable *executable, const struct roots *roots,
                           struct error *error);

/* Adds the program and its runtime folder to the roots, with read and execute rights. */
void executable_add_roots(const PbExecutable *executable, struct roots *roots);

/* This caches the hashes of approved programs by alias. A hash stays valid while its file is
 * unchanged. */
struct hashes {
    struct index by_alias;
};

void hashes_clear(struct hashes *hashes);

/* Refuses an alias that was not approved, or whose program has changed since. The returned record
 * belongs to the record file. */
int executable_verify(const struct record_file *record_file, struct hashes *hashes,
                      const char *alias, bool is_shell, const PbExecutable **ret_executable,
                      struct error *error);
