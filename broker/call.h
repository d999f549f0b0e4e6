/* call.h: Takes a call from any listener through the same steps: decode it, identify the caller,
 * ask the gate and run the handler. Each call is answered exactly once, and is freed by that. */
#pragma once
#include "authz/identity.h"
#include "broker/broker.h"
#include "proto/calls.h"

/* How much of a command is kept for listings and the audit record. */
#define SUMMARY_BYTES_MAX 200

/* What a listener knows about a call, and how to answer it. */
struct origin {
    uint64_t connection;
    pid_t local_pid; /* 0 unless the caller is on the Unix socket. */
    /* Sends exactly one of `response` and `error`. */
    void (*answer)(void *context, const void *response, const struct error *error);
    void *context;

    /* The rest may be left out. */

    /* Makes the request from a body that is not protobuf. Only a known caller's body gets here. */
    int (*decode)(void *context, Bytes body, const MessageType *type, struct arena *arena,
                  void *ret_request, struct error *error);
    /* Sends a streaming call's answers but the last, and says whether there is room for another.
     * If not, the listener calls call_flow when there is. */
    bool (*emit)(void *context, const void *response);
    /* Holds the call until it is answered, for a listener whose callers can give up on one call.
     * Such callers never send a call again by themselves, so it may take any time. */
    struct call **slot;
    size_t body_bytes_max; /* In place of bounds.message. */
    size_t context_size;   /* If set, the call keeps its own copy of `context`. */
    int64_t answer_by_ms;  /* When the caller needs its job's result, on the steady clock. */
    bool is_forwarded;     /* Another broker passed it on, and it goes no further. */
};

struct method;

struct call {
    TAILQ_ENTRY(call) link;
    struct broker *broker;
    struct arena *arena;
    struct origin origin;
    bool is_abandoned;     /* Its caller has gone. */
    bool holds_attachment; /* It tied its job to its connection. */

    enum call_id id;
    void *request;
    const struct method
        *stage;  /* Its row of the method table, or its second stage. NULL outside the gate. */
    PbJob *work; /* The job that it starts, if it starts one. */
    const char *operation; /* As in Placement; NULL for a program. */
    /* If set, this answers the call in place of a refusal. */
    void (*refuse_softly)(struct call *call, const struct error *error);
    PbPrincipal *principal;
    struct authz_request authz_request;
    struct decision decision;
    unsigned generation;         /* The authority's, when the gate decided. */
    const struct error *mistake; /* What is wrong with the request; it is told after the gate. */
    struct job *job;             /* A reference, once the call has found its job. */

    const void *ready_response; /* Its answer, while that waits for the store. */
    PbReadRequest *cursor;      /* How far its stream has come. */
    const char *told_state;     /* The job's state in its stream's latest message. */

    /* The cluster's. */
    struct route *route;
    const char *route_job_id;
    const PbJob *stored_settings; /* Those of its sandbox, while another broker keeps that. */

    int64_t awaited_revision;

    /* While it is parked. */
    TAILQ_ENTRY(call) parked_link;
    struct calls *parked_in;
    void (*resume)(struct call *call);
    struct event *timer;
    bool has_timed_out;
};

void call_begin(struct broker *broker, const struct origin *origin,
                const struct credentials *credentials, const char *method, Bytes body);

/* For a listener that knows a body's size before it has the body. */
size_t call_body_bytes_max(const struct broker *broker, enum call_id id);
int call_size_check(size_t size, size_t size_max, struct error *error);

/* Takes a call that has done one thing back to the gate, to do another. Copies the stage. */
void call_continue(struct call *call, const struct method *stage);

/* For a call whose origin has been answered in some other way. */
void call_free(struct call *call);

void call_answer(struct call *call, const void *response);
void call_refuse(struct call *call, const struct error *error);

/* call_fail(call, kind, target, value...) refuses with an error from the catalogue. */
#define call_fail(call, ...)               \
    do {                                   \
        struct error refusal_;             \
        error_set(&refusal_, __VA_ARGS__); \
        call_refuse((call), &refusal_);    \
    } while (0)

/* Refuses for a reason of policy that only the handler could see, and audits that. */
void call_deny(struct call *call, const char *rule, const struct error *error);

/* As opposed to an operation on a held sandbox, whose job only its answer tells of. */
static inline bool call_starts_program(const struct call *call)
{
    return call->id == CALL_RUN || call->id == CALL_SUBMIT || call->id == CALL_STREAM ||
           call->id == CALL_CONNECT;
}

/* Whether the job is the caller's own, or its grant covers everyone's. */
bool call_may_see(const struct call *call, const struct job *job);

/* The audit record of the gate's decision on the call. */
PbAuditRecord *call_audit_record(const struct call *call, const struct error *refusal);

#define CALL_WAIT_FOR_EVER UINT32_MAX

/* How long the call may wait for the job that it started. A stock NNG client sends a call again
 * after a minute, which without a key would start a second job. */
uint32_t call_patience_ms(const struct call *call);

/* Waits in `list` until that is woken, then runs `resume`, which answers or parks again.
 * `wait_ms` counts from the first parking; after it, `resume` runs with has_timed_out set. */
void call_park(struct call *call, struct calls *list, void (*resume)(struct call *call),
               uint32_t wait_ms);
void calls_wake(struct calls *list);

/* The next parking counts as its first. */
void call_reset_wait(struct call *call);

/* The listener has room for more of the call's stream. Accepts NULL. */
void call_flow(struct call *call);

/* The caller has given up on the call in the slot, if there is one. Its listener hears no more. */
void call_abandon(struct call **slot);

/* A listener calls this when a connection has gone. `is_local` if it was on the Unix socket. */
void calls_hang_up(struct broker *broker, uint64_t connection, bool is_local);

/* For the broker's exit: frees every call unanswered. */
void calls_drop_all(struct broker *broker);
