/* queries.h: Declares the handlers of the Authz service. The gate has done the work by the time
 * they run. */
#pragma once

#include "broker/call.h"

void who_am_i_handle(struct call *call);

int authorize_prepare(struct call *call, struct error *error);
void authorize_handle(struct call *call);
void authorize_describe(const void *request, PbAuditRecord *record, struct arena *arena);

int filter_prepare(struct call *call, struct error *error);
void filter_handle(struct call *call);
void filter_describe(const void *request, PbAuditRecord *record, struct arena *arena);
