/* files_in.h: Adds local files and folders to a job. */
#pragma once
#include "clients/core/submission.h"
#include "proto/error.h"

/* Adds what LOCAL[:PATH] names. Without PATH, a path beneath the current folder keeps its place,
 * and any other keeps its last part. Links inside a folder are sent as links. */
int files_in_add(struct submission *submission, const char *argument, struct error *error);

int files_in_add_at(struct submission *submission, const char *local, const char *path,
                    struct error *error);

/* "." if it has none that could be a name. */
char *path_last_part(const char *path, struct arena *arena);

/* Whether a relative path has a ".." in it. */
bool path_climbs(const char *path);
