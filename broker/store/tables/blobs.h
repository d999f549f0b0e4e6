/* blobs.h: Reads and writes blobs, which are test data that one owner's jobs share by its digest.
 *
 * A blob has one row in `blobs`, and its content is in `blob_parts`. It is whole once all of its
 * size has been received and found to match the digest. Calls block, as database.h describes. */
#pragma once
#include "broker/store/sql/engine.h"
#include "proto/message.h"

struct blob_row {
    const char *owner;
    const char *digest;
    int64_t now_ms;
    /* Each function below fills these, or returns -ENOENT. */
    int64_t number;
    uint64_t size;
    uint64_t received;
    int64_t used_ms;
};

/* Finds a blob, and marks it as used now. */
int database_blob_use(struct database *database, struct blob_row *row);

/* Starts a blob of that size, or finds it. To make room, it removes the owner's blobs that have
 * been unused for an hour, oldest first. Returns -EDQUOT if that is not enough. */
int database_blob_begin(struct database *database, struct blob_row *row, uint64_t size,
                        uint64_t owner_bytes_max);

/* Adds data at the blob's end. If that completes it and the digest does not match, it removes the
 * blob and returns -EBADMSG. */
int database_blob_append(struct database *database, struct blob_row *row, Bytes data);

/* Reads the part of a whole blob that starts at that offset. */
int database_blob_read(struct database *database, struct blob_row *row, uint64_t offset,
                       struct arena *arena, Bytes *ret_data);

/* Removes some of the blobs that were last used before that time. */
int database_blobs_expire(struct database *database, int64_t before_ms);
