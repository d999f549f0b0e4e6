/* broker.h: Defines the broker, which holds all of its modules' state. One event loop owns all of
 * it. */
#pragma once
#include <sys/queue.h>

#include "authz/authority.h"
#include "broker/store/spool.h"
#include "broker/store/store.h"

struct call;
struct job;
TAILQ_HEAD(calls, call);
TAILQ_HEAD(jobs, job);

/* The jobs that have no stored result yet. Finished ones live only in the store. */
struct registry {
    struct index by_id;
    struct jobs all;
    uint64_t waiting_jobs;
    uint64_t waiting_bytes;
};

/* Its texts must outlive the broker. */
struct broker_settings {
    const char *config_path; /* NULL for the built-in policy. */
    const char *state_path;
    const char *named_state_path; /* The same, except for a private broker, which has its own. */
    /* It serves one command: no network listener, and nothing needs to survive it. */
    bool is_private;
    bool holds_sandboxes; /* Though private, it holds sandboxes, which go with its state folder. */
};

struct broker {
    struct event_base *loop;
    struct broker_settings settings;
    struct authority authority;
    const char *owner_name;
    struct arena *arena;
    int lock_fd;

    struct store *store;
    struct spool spool;
    struct audit *audit;
    struct retention *retention;
    struct meter *meter;

    struct calls calls;     /* Every unanswered one. */
    struct calls congested; /* Streams that wait for their listeners to have room. */
    struct registry registry;
    struct accounts *accounts;
    struct sandbox_table *sandbox_table;
    struct reauthorization *reauthorization;
    struct pool *pool;
    struct embedded *embedded; /* NULL with --slots 0. Whoever made it frees it. */
    struct listeners *listeners;
    struct cluster *cluster; /* NULL unless the store is shared. */
    bool is_draining;        /* It has been asked to stop. */
    bool is_closing;
};

/* Loads the policy, takes the state folder, recovers its jobs, and listens. */
int broker_new(struct event_base *loop, const struct broker_settings *settings,
               struct broker **ret_broker, struct error *error);

/* Whether new work should be sent to it. */
bool broker_is_ready(const struct broker *broker);

/* Finishes its writes. Unanswered calls are dropped, and clients repeat them. Accepts NULL. */
void broker_free(struct broker *broker);
