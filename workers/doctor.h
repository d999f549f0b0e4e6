/* doctor.h: Checks what this host can do, by building a real sandbox and running a program in
 * it. */
#pragma once

/* Prints the findings, and returns the exit code: 0 unless no job could run. */
int doctor_examine(const char *config_path);

/* Prints nothing, and returns 0 if jobs here would have a cgroup. */
int doctor_probe(void);
