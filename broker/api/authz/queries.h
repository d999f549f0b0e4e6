/* queries.h: Declares the handlers of the Authz service. The gate has done the work by the time
 * they run. */
#pragma once

#include "broker/rpc/call.h"

void who_am_i_handle(struct call *call);

int authorize_prepare(struct call *call, struct error *error);
void authorize_handle(struct call *call);
const char *authorize_summarize(const struct call *call);

int filter_prepare(struct call *call, struct error *error);
void filter_handle(struct call *call);
const char *filter_summarize(const struct call *call);
