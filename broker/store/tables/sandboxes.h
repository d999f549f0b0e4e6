/* sandboxes.h: Reads and writes the tables of held sandboxes and of uploaded files. Calls block, as
 * database.h describes. */
#pragma once
#include "broker/store/sql/engine.h"
#include "proto/message.h"

struct sandbox_row {
    const char *id;
    Bytes record; /* A packed SandboxRecord. Rows that are read have only these two. */
    const char *owner;
    const char *name; /* Among all owners'; NULL once it has been released. */
    const char *sandbox_store;
    const char *owner_broker;
};

/* An empty record removes the row. Does nothing if the sandbox has another owner broker. */
int database_sandbox_save(struct database *database, const struct sandbox_row *row);

/* An owner's that have not been released, or with NULL everyone's, oldest first from after that
 * id. */
int database_sandboxes_list(struct database *database, const char *owner, const char *after_id,
                            size_t count_max, struct arena *arena, struct sandbox_row **ret_rows,
                            size_t *ret_count);

/* Oldest first. -EIO if the visitor returns false. */
int database_sandboxes_walk(struct database *database,
                            bool (*visit)(void *context, const char *id, Bytes record),
                            void *context);

struct upload_row {
    const char *owner;
    const char *key;
    const char *path;
    Bytes content;
    int64_t at_ms;
    uint64_t owner_bytes_max;
};

/* -EDQUOT if the owner's uploads would then take more than the row allows. */
int database_upload_save(struct database *database, const struct upload_row *row);

/* Fills the content. */
int database_upload_load(struct database *database, struct upload_row *row, struct arena *arena);

/* All with the row's owner and key. SQLite then also empties its write-ahead log. */
int database_uploads_remove(struct database *database, const struct upload_row *row);
int database_uploads_expire(struct database *database, int64_t before_ms, size_t count_max);
