#include "broker/job/accounts.h"

#include <sys/param.h>
#include <sys/queue.h>

#include "authz/policy/delegation.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

struct accounts {
    struct event_base *loop;
    struct index by_owner;
    TAILQ_HEAD(, account) all;
};

struct accounts *accounts_new(struct event_base *loop)
{
    struct accounts *accounts = memory_new(sizeof(*accounts));

    accounts->loop = loop;
    TAILQ_INIT(&accounts->all);
    return accounts;
}

static void account_free(void *value)
{
    struct account *account = value;

    loop_forget(&account->expiry_timer);
    free(account->owner);
    free(account);
}

void accounts_free(struct accounts *accounts)
{
    if (accounts != NULL)
        index_clear(&accounts->by_owner, account_free);
    free(accounts);
}

struct account *account_open(struct accounts *accounts, const char *owner)
{
    struct account *account = index_find(&accounts->by_owner, owner);

    if (account == NULL) {
        account = memory_new(sizeof(*account));
        account->accounts = accounts;
        account->owner = string_copy(owner);
        index_add(&accounts->by_owner, account->owner, account);
        TAILQ_INSERT_TAIL(&accounts->all, account, link);
    }
    account->job_count++;
    return account;
}

static void account_drop_if_idle(struct account *account)
{
    if (account->job_count > 0 || account->expiry_timer != NULL)
        return;
    index_remove(&account->accounts->by_owner, account->owner);
    TAILQ_REMOVE(&account->accounts->all, account, link);
    account_free(account);
}

void account_close(struct account *account)
{
    account->job_count--;
    account_drop_if_idle(account);
}

struct account *accounts_first(const struct accounts *accounts)
{
    return TAILQ_FIRST(&accounts->all);
}

static void on_start_expired(int fd, short what, void *context)
{
    struct account *account = context;

    loop_forget(&account->expiry_timer);
    account_drop_if_idle(account);
}

/* Zeroes the counters of the seconds that have passed since the last call. */
static void starts_advance(struct account *account, int64_t second)
{
    for (int64_t i = 0; i < MIN(second - account->latest_second, COUNTED_SECONDS); i++)
        account->starts[(second - i) % COUNTED_SECONDS] = 0;
    account->latest_second = second;
}

void account_count_start(struct account *account, int64_t now_ms)
{
    starts_advance(account, now_ms / SECOND_MS);
    account->starts[account->latest_second % COUNTED_SECONDS]++;
    if (account->expiry_timer == NULL)
        account->expiry_timer = timer_new(account->accounts->loop, on_start_expired, account);
    timer_start(account->expiry_timer, COUNTED_SECONDS * SECOND_MS);
}

void account_uncount_start(struct account *account, int64_t counted_at_ms)
{
    int64_t second = counted_at_ms / SECOND_MS;

    if (account->latest_second - second < COUNTED_SECONDS)
        account->starts[second % COUNTED_SECONDS]--;
}

struct quota_usage accounts_usage(struct accounts *accounts, const char *owner, int64_t now_ms)
{
    struct account *account = index_find(&accounts->by_owner, owner);
    struct quota_usage usage = {0};

    if (account != NULL)
        usage = (struct quota_usage){account->queued, account->sandboxes};
    if (account == NULL || account->expiry_timer == NULL)
        return usage;

    starts_advance(account, now_ms / SECOND_MS);
    for (int64_t ahead = COUNTED_SECONDS; ahead > 0; ahead--) {
        int64_t lapses_at_second = account->latest_second + ahead;
        uint32_t count = account->starts[lapses_at_second % COUNTED_SECONDS];

        usage.started_this_minute += count;
        if (count > 0)
            usage.next_expiry_ms = (uint32_t)(lapses_at_second * SECOND_MS - now_ms);
    }
    return usage;
}

void account_note_roles(struct account *account, const struct policy *policy,
                        const PbPrincipal *principal)
{
    text_copy(account->role, sizeof(account->role),
              text_is_empty(principal->role) ? policy->config->authorization->default_role
                                             : principal->role);
    text_copy(account->user_role, sizeof(account->user_role),
              principal->on_behalf_of != NULL ? delegation_role(policy, principal) : "");
}

PbOwnerUsage *account_describe(const struct account *account, int64_t now_ms, struct arena *arena)
{
    PbOwnerUsage *usage = pb_owner_usage_new(arena);

    usage->owner = account->owner;
    usage->role = (char *)account->role;
    usage->user_role = (char *)account->user_role;
    usage->queued = (uint32_t)account->queued;
    usage->running = (uint32_t)account->running;
    usage->sandboxes = (uint32_t)account->sandboxes;
    usage->started_this_minute =
        (uint32_t)accounts_usage(account->accounts, account->owner, now_ms).started_this_minute;
    return usage;
}
