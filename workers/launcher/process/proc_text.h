/* proc_text.h: Parses the text of the kernel's files in /proc. */
#pragma once
#include <stdint.h>

/* This is enough for /proc/PID/status. */
#define PROC_STATUS_SIZE 4096

/* Returns the number after `label` on the line that starts with it, or 0. The first line is not
 * searched, because in a status file it holds a name that the process chose. */
uint64_t proc_field(const char *text, const char *label, int base);

/* These read /proc/PID/stat. The first returns the state's letter, or 'X'. The second returns the
 * number at that position, as proc(5) numbers them. */
char proc_stat_state(const char *text);
uint64_t proc_stat_field(const char *text, int position);
