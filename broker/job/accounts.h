/* accounts.h: Counts each owner's jobs and sandboxes, for quotas. An account exists while its owner
 * has unfinished jobs, held sandboxes, or jobs started in the last minute. Accounts are kept only
 * in memory. */
#pragma once

#include <sys/queue.h>

#include "authz/quota.h"
#include "base/loop.h"

/* A job counts against the per-minute quota in the second when it started, and for 60 more. */
#define COUNTED_SECONDS 61

struct accounts;

struct account {
    /* The code that opened the account updates these three. */
    uint64_t queued;
    uint64_t running;
    uint64_t sandboxes;

    TAILQ_ENTRY(account) link;
    struct accounts *accounts;
    char *owner;
    /* The roles of its latest job or sandbox. The second is empty unless that was delegated. */
    char role[NAME_SIZE];
    char user_role[NAME_SIZE];
    uint64_t job_count;
    struct event *expiry_timer; /* NULL unless starts are being counted. */
    int64_t latest_second;
    uint32_t starts[COUNTED_SECONDS];
};

struct accounts *accounts_new(struct event_base *loop);

/* Accepts NULL. */
void accounts_free(struct accounts *accounts);

/* Open an account once for each job and each held sandbox, and close it when that goes. */
struct account *account_open(struct accounts *accounts, const char *owner);
void account_close(struct account *account);

void account_note_roles(struct account *account, const struct policy *policy,
                        const PbPrincipal *principal);

/* The description points into the account. */
PbOwnerUsage *account_describe(const struct account *account, int64_t now_ms, struct arena *arena);

/* Returns the first account. Follow `link` for the others. */
struct account *accounts_first(const struct accounts *accounts);

/* Times are on the steady clock. Call the second function if the job was not admitted after all. */
void account_count_start(struct account *account, int64_t now_ms);
void account_uncount_start(struct account *account, int64_t counted_at_ms);

struct quota_usage accounts_usage(struct accounts *accounts, const char *owner, int64_t now_ms);
