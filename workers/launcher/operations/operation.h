/* operation.h: Carries out the file calls of the Sandboxes service inside a held sandbox, in place
 * of a program and with exactly its rights. */
#pragma once

#include "base/memory.h"
#include "proto/schema.h"
#include "workers/launcher/protocol.h"

/* The largest file that is edited or searched. */
#define FOLDER_ENTRIES_MAX 1000000
#define WHOLE_FILE_BYTES_MAX (16 * MIB)

/* One call. Each of the functions below returns 0, or a negative errno which is put down to the
 * request's path unless it has set another `ending`. */
struct operation {
    struct arena *arena;
    const void *request;
    void *response; /* Made empty beforehand. */
    const char *path;
    bool lacks_room; /* What it would write does not fit in the sandbox's disk quota. */
    enum ending ending;
};

/* Writes the packed response to standard output, and returns ENDING_BY_ITSELF; or else fails. */
enum ending operation_perform(const PbPlan *plan, bool lacks_room, struct arena *arena,
                              struct failure *failure);

/* reading.c */
int read_file_perform(struct operation *operation);
int tail_perform(struct operation *operation);

/* writing.c */
int write_file_perform(struct operation *operation);
int upload_perform(struct operation *operation);
int edit_file_perform(struct operation *operation);
int remove_file_perform(struct operation *operation);

/* search.c */
int list_dir_perform(struct operation *operation);
int glob_perform(struct operation *operation);
int grep_perform(struct operation *operation);

/* connect.c. It has no response: standard input and output are the connection. */
int connect_perform(struct operation *operation);
