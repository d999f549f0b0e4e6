/* calls.h: Declares the handlers of the Jobs service. */
#pragma once
#include "broker/call.h"

/* admission.c */
void run_handle(struct call *call);
void submit_handle(struct call *call);
/* Follows a job that the call has started, here or at another broker. */
void admission_follow(struct call *call, const char *job_id);

/* For a job that only a quota, a bound or its sandbox stands in the way of. It is refused, unless
 * it repeats one that was admitted. */
void admission_turn_away(struct call *call, const struct error *shortage);

/* reading.c. The last three answer a call whose call->job has been admitted. */
void read_handle(struct call *call);
void watch_handle(struct call *call);
void run_follow(struct call *call);
void submit_follow(struct call *call);
void stream_follow(struct call *call);

/* writing.c */
void write_handle(struct call *call);

/* control.c */
void signal_handle(struct call *call);
void resize_handle(struct call *call);
void cancel_handle(struct call *call);

/* listing.c */
void get_handle(struct call *call);
void list_handle(struct call *call);
void list_languages_handle(struct call *call);
