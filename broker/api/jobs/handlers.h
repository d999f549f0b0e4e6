/* handlers.h: Declares the handlers of the Jobs service, which the method table names. */
#pragma once
#include "broker/rpc/call.h"

/* admission.c */
int job_prepare(struct call *call, struct error *error);
const char *job_summarize(const struct call *call);
void run_handle(struct call *call);
void submit_handle(struct call *call);

/* Works out the needs of call->new_job, which is in a held sandbox. */
int admission_prepare_held(struct call *call, struct error *error);

/* Refuses the fields that need an image, if the needs of call->new_job name none. */
int admission_check_image(const struct call *call, struct error *error);

/* Refuses a job that the policy allows, but that a quota, a bound or its sandbox has no room for.
 * If the call repeats one that was admitted, it follows that job instead. */
void admission_refuse(struct call *call, const struct error *quota_error);

/* reading.c */
void read_handle(struct call *call);
void watch_handle(struct call *call);
void run_follow(struct call *call);
void submit_follow(struct call *call);
void stream_follow(struct call *call);

/* writing.c */
void write_handle(struct call *call);

/* blobs.c */
int put_blob_prepare(struct call *call, struct error *error);
void put_blob_handle(struct call *call);

/* control.c */
void signal_handle(struct call *call);
void resize_handle(struct call *call);
void cancel_handle(struct call *call);

/* listing.c */
void get_handle(struct call *call);
void list_handle(struct call *call);
int list_prepare(struct call *call, struct error *error);
const char *list_summarize(const struct call *call);
void list_languages_handle(struct call *call);
