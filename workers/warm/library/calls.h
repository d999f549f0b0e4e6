/* calls.h: Records what a starting Python learns from outside itself, and which files it makes.
 *
 * The capture library takes the place of the C library's functions that look at files, read
 * variables and draw random bytes. They work as before, and also write to a log. So the log covers
 * compiled modules too, unless one makes its own system calls. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* A record is one of these letters, a text and a NUL. python/warm_calls.py has the same letters. */
enum call_kind {
    CALL_FOUND = 'F', /* The text is a path, for this kind and the next five. */
    CALL_OPENED = 'O',
    CALL_MISSED = 'M',
    CALL_LISTED = 'L',
    CALL_CREATED = 'C',
    CALL_CHANGED = 'W',
    CALL_VARIABLE = 'V', /* The text is a variable's name. */
    CALL_RANDOM = 'R', /* The text has the bytes in hexadecimal, or is empty if they are unknown. */
};

/* Starts the log, or empties it. Returns false if there is no memory. */
bool calls_start(void);

/* Stops the log, and returns its records, or NULL if there were too many. */
const char *calls_stop(size_t *ret_size);

/* Frees the log, so that it is not part of the snapshot. */
void calls_free(void);

/* Until this is called, draws are left out, since Python's own are only for its hash seed. */
void calls_include_draws(void);

/* The next folder to be listed is recorded as CALL_OPENED, since only Python's importer reads it.
 */
void calls_excuse_listing(void);
