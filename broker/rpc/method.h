/* method.h: Defines a row of the method table, which says everything that the broker needs to know
 * about one call. The table itself is in api/methods.c. */
#pragma once
#include "authz/grant.h"
#include "proto/codec/wire.h"
#include "proto/model/operation.h"

struct call;

/* Says where a decision to allow the call is audited. A refusal is always audited at once. */
enum auditing {
    AUDITING_HERE,
    AUDITING_AS_READ,        /* Here too, but its repeats are only counted. See core/audit.h. */
    AUDITING_WITH_JOB,       /* In the commit that stores the job. */
    AUDITING_BY_HANDLER,     /* The handler audits the answer that it gives. */
    AUDITING_AT_REGISTERING, /* A worker's registration is audited, and its other calls are not. */
};

/* Gives the offsets of the request's fields that code outside the handler reads. An offset of 0
 * means that the call has no such field. */
struct request_fields {
    size_t on_behalf_of;
    size_t idempotency_key;
    size_t job_id;      /* The job that the call is about. */
    size_t sandbox;     /* The held sandbox that the call is about, and is routed by. */
    size_t owner;       /* That sandbox's owner, if it may be someone other than the caller. */
    size_t new_sandbox; /* A sandbox that the call creates beside that one. */
    size_t must_exist;  /* Whether the call may not create that sandbox. */
    size_t path;        /* A path in that sandbox. */
    size_t profile;     /* These three decide where a new sandbox is created. */
    size_t image;
    size_t isolation;
};

/* One pass through the gate, and the handler that follows it. Most calls have only one stage. */
struct stage {
    void (*handle)(struct call *call);
    enum permission permission;
    const char *route; /* For PERMISSION_ROUTE. */
    enum auditing auditing;
    /* Runs before the gate. It checks what the schema cannot, and adds the rights that the call
     * needs to its authorization request. May be NULL. */
    int (*prepare)(struct call *call, struct error *error);
    /* The call will pass the gate again at the broker that carries it out. Only that broker checks
     * its quota and audits a decision to allow it. */
    bool is_preliminary;
};

struct method {
    struct stage stage;
    struct request_fields fields;

    /* The rest may be left out. */

    /* Says in one line what the call is about, for the audit log. */
    const char *(*summarize)(const struct call *call);
    /* Says how strictly to decode that body. The default refuses unknown fields. */
    enum wire_mode (*choose_wire_mode)(Bytes body, struct arena *arena);
    size_t extra_body_bytes; /* The body may be this much larger than bounds.message. */
    bool outlasts_answer;    /* It can leave a job or a worker tied to its connection. */
    bool needs_no_output;    /* It can be answered from its job's row alone. */

    /* These are for calls that start a job. */
    void (*follow)(struct call *call); /* Answers the call once call->job has been admitted. */
    void (*refuse_over_quota)(struct call *call, const struct error *error);
    bool attaches;       /* The job is attached, whether or not the request asks for that. */
    bool answers_job_id; /* The caller learns the job's id, and can read the job at any broker. */

    /* These are for operations on a held sandbox. */
    enum operation operation;
    const char *tool; /* The tool that the caller's role must have. NULL if it needs none. */
    bool can_write;
    int (*check)(const struct call *call,
                 struct error *error); /* Checks the request's own fields. */
};
