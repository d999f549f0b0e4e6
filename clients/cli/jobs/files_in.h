/* files_in.h: Adds local files and folders to a job. */
#pragma once
#include "clients/core/submission.h"
#include "proto/error.h"

/* Adds the file or folder that LOCAL[:PATH] names. Without PATH, a path beneath the current folder
 * keeps its relative path, and any other keeps only its last part. Links inside a folder are sent
 * as links. */
int files_in_add(struct submission *submission, const char *argument, struct error *error);

int files_in_add_at(struct submission *submission, const char *local, const char *path,
                    struct error *error);

/* Returns the last part of a path, or "." if that is not a usable name. */
char *path_last_part(const char *path, struct arena *arena);
