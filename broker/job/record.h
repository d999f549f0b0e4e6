/* record.h: Writes a job's changes to the store. Each write keeps the job alive until its callback
 * has returned, and waits for the disk unless the job is attached.
 *
 * If the job has gone to another broker, `on_done` of record_update and record_output gets -ESTALE,
 * and the other callbacks are not called. */
#pragma once
#include "broker/job/job.h"

/* Writes the job's state and metadata, and flushes its input files. `on_done` may be NULL. */
void record_update(struct job *job, void (*on_done)(void *context, int status), void *context);

/* These call back once the job's new input or output may be acknowledged. If the spool is only a
 * cache, another broker may need those bytes next, so they are copied to the store first. */
void record_input(struct job *job, bool has_closed, void (*on_done)(void *context, int status),
                  void *context);
void record_output(struct job *job, void (*on_done)(void *context, int status), void *context);

/* Writes the job as record_update does, and gives it to another broker. */
void record_hand_over(struct job *job, const char *owner_broker);

/* Writes the job's lease and reads its payload. The payload is valid until the callback returns. */
typedef void lease_written_fn(struct job *job, uint32_t attempt, int status, Bytes payload);
void record_lease(struct job *job, lease_written_fn *on_done);

/* Sets the job's result, and adds what only the broker knows, such as the labels and the queue
 * time. `result` must be in the job's arena. */
void record_compose(struct job *job, PbResult *result);

/* Writes that result and any small output, then removes the job's input files. */
void record_result(struct job *job, void (*on_done)(struct job *job, int status));
