/* spool.h: The spool keeps jobs' larger streams in files, one for each job and stream.
 *
 * Reads and writes run on the loop: they are at most one message long and go through the page
 * cache. Only spool_flush waits for the disk, and it runs on the store's thread. No descriptor is
 * kept between calls. Job ids are the broker's own, never a caller's text. */
#pragma once
#include "proto/message.h"
#include "proto/model/stream.h"

struct spool {
    int folder_fd;
    /* Set if the store keeps the streams in its tables, and these files are only a local copy. */
    bool is_cache;
};

int spool_write(const struct spool *spool, const char *job_id, enum stream stream, uint64_t offset,
                Bytes data);

/* Frees the disk space of the bytes before `end`. The offsets of later bytes do not change. */
void spool_discard(const struct spool *spool, const char *job_id, enum stream stream, uint64_t end);

/* Returns -ENODATA if the file is shorter than that. */
int spool_read(const struct spool *spool, const char *job_id, enum stream stream, uint64_t offset,
               size_t size, struct arena *arena, Bytes *ret_data);

/* Returns 0 if there is no such file. */
uint64_t spool_size(const struct spool *spool, const char *job_id, enum stream stream);

/* Returns the free space on the spool's file system, or UINT64_MAX if that is unknown. */
uint64_t spool_room(const struct spool *spool);

/* Removes every file. */
void spool_clear(const struct spool *spool);

/* Makes all of the job's files survive a power loss. */
int spool_flush(const struct spool *spool, const char *job_id);

/* Removes the streams from `first` up to `end`. */
void spool_remove(const struct spool *spool, const char *job_id, enum stream first,
                  enum stream end);
