/* call.h: one call, from any door, on its one path: decode, identify, gate, handler.
 * Each call is answered exactly once, and is freed by that. */
#pragma once
#include "authz/identity.h"
#include "broker/broker.h"
#include "proto/calls.h"

/* How much of a command is kept for listings and the audit record. */
#define SUMMARY_BYTES_MAX 200

/* What a door knows about a call, and how to answer it. */
struct origin {
    uint32_t connection;
    pid_t local_pid; /* 0 unless the caller is on the Unix socket. */
    /* Sends exactly one of `response` and `error`. */
    void (*answer)(void *context, const void *response, const struct error *error);
    void *context;
};

struct method;

struct call {
    TAILQ_ENTRY(call) link;
    struct broker *broker;
    struct arena *arena;
    struct origin origin;
    bool is_abandoned; /* Its connection has gone. */

    enum call_id id;
    void *request;
    const struct method *stage; /* Its row of the method table, or its second stage. */
    PbJob *work;                /* The job that it starts, if it starts one. */
    const char *operation;      /* As in Placement; NULL for a program. */
    /* If set, this answers the call in place of a refusal. */
    void (*refuse_softly)(struct call *call, const struct error *error);
    PbPrincipal *principal;
    struct petition petition;
    struct decision decision;
    unsigned generation;         /* The authority's, when the gate decided. */
    const struct error *mistake; /* What is wrong with the request; it is told after the gate. */
    struct job *job;             /* A reference, once the call has found its job. */

    /* While it is parked. */
    TAILQ_ENTRY(call) parked_link;
    struct calls *parked_in;
    void (*resume)(struct call *call);
    struct event *timer;
    bool has_timed_out;
};

void call_begin(struct broker *broker, const struct origin *origin,
                const struct credentials *credentials, const char *method, Bytes body);

/* Takes a call that has done one thing back to the gate, to do another. Copies the stage. */
void call_continue(struct call *call, const struct method *stage);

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

/* Whether the job is the caller's own, or its grant covers everyone's. */
bool call_may_see(const struct call *call, const struct job *job);

/* The audit record of the gate's decision on the call. */
PbAuditRecord *call_audit_record(const struct call *call, const struct error *refusal);

#define CALL_WAIT_FOR_EVER UINT32_MAX

/* Waits in `list` until that is woken, then runs `resume`, which answers or parks again.
 * `wait_ms` counts from the first parking; after it, `resume` runs with has_timed_out set. */
void call_park(struct call *call, struct calls *list, void (*resume)(struct call *call),
               uint32_t wait_ms);
void calls_wake(struct calls *list);

/* A door calls this when a connection has gone. `is_local` if it was on the Unix socket. */
void calls_hang_up(struct broker *broker, uint32_t connection, bool is_local);

/* For the broker's exit: frees every call unanswered. */
void calls_drop_all(struct broker *broker);
