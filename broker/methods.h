/* methods.h: The method table gives each call's permission and handler. Every listener reaches the
 * broker through it. */
#pragma once
#include "broker/call.h"

/* Where a decision to allow is recorded. Refusals are always recorded as they happen. */
enum auditing {
    AUDITING_HERE,
    AUDITING_WITH_JOB,       /* In the commit that stores the job. */
    AUDITING_BY_HANDLER,     /* What is recorded is the answer that it gives. */
    AUDITING_AT_REGISTERING, /* A worker's other calls only carry on what that one began. */
};

struct method {
    void (*handle)(struct call *call);
    enum permission permission;
    const char *route;
    enum auditing auditing;
    /* Checks what the schema cannot, and adds the rights that the call needs to its authz_request.
     * May be NULL. */
    int (*prepare)(struct call *call, struct error *error);
    /* Says in the audit record what the call is about. May be NULL. */
    void (*describe)(const void *request, PbAuditRecord *record, struct arena *arena);
    /* The call will pass the gate again where it is carried out. Only there is its quota checked,
     * and an approval audited. */
    bool is_preliminary;
};

const struct method *method_of(enum call_id id);

/* Stops the program if any call lacks a handler or a permission. */
void methods_verify(void);
