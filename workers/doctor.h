/* doctor.h: Checks what this host can do, by building a real sandbox and running a program in
 * it. */
#pragma once
#include "workers/isolation/isolation.h"

/* Prints the findings, and returns the exit code: 0 unless no job could run. */
int doctor_examine(const struct isolation_backend *backend, const char *config_path);

/* Prints nothing, and returns 0 if the back end can enforce limits on this host. */
int doctor_probe(const struct isolation_backend *backend);
