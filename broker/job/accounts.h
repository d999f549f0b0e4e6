/* accounts.h: Counts each owner's jobs and sandboxes, for quotas. An account lasts while its owner
 * has unfinished jobs, held sandboxes, or starts that still count. They are kept in memory only. */
#pragma once

#include <sys/queue.h>

#include "authz/quota.h"
#include "base/loop.h"

/* A start counts until the end of the sixtieth second after its own. */
#define COUNTED_SECONDS 61

struct accounts;

struct account {
    /* Whoever opened the account keeps these. */
    uint64_t queued;
    uint64_t running;
    uint64_t sandboxes;

    TAILQ_ENTRY(account) link;
    struct accounts *accounts;
    char *owner;
    uint64_t job_count;
    struct event *lapse; /* NULL unless starts are being counted. */
    int64_t latest_second;
    uint32_t starts[COUNTED_SECONDS];
};

struct accounts *accounts_new(struct event_base *loop);

/* Accepts NULL. */
void accounts_free(struct accounts *accounts);

/* Once for each job and each held sandbox. */
struct account *account_open(struct accounts *accounts, const char *owner);
void account_close(struct account *account);

/* They are linked by `link`. */
struct account *accounts_first(const struct accounts *accounts);

/* Times are on the steady clock. A start is taken back if it turns out to have made no job. */
void account_count_start(struct account *account, int64_t now_ms);
void account_uncount_start(struct account *account, int64_t counted_at_ms);

struct quota_usage accounts_usage(struct accounts *accounts, const char *owner, int64_t now_ms);
