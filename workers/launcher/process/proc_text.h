/* proc_text.h: Parses the text of the kernel's files in /proc. */
#pragma once
#include <stdint.h>

/* Enough for /proc/PID/status. */
#define PROC_STATUS_SIZE 4096

/* The number after `label` on the line that starts with it; 0 if there is none. The first line is
 * not searched, since in a status file it has the name that the process chose. */
uint64_t proc_field(const char *text, const char *label, int base);

/* From /proc/PID/stat: the state's letter, or 'X'; and a number, by its position in proc(5). */
char proc_stat_state(const char *text);
uint64_t proc_stat_field(const char *text, int position);
