/* Handles the call that lists what each caller is using, beside its quota. */
#include "authz/providers/roles.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/api/admin/handlers.h"
#include "broker/job/accounts.h"

#define PAGE_SIZE 500

/* Has one entry for each caller at each broker. */
struct usages {
    const PbOwnerUsage **items;
    size_t count;
};

static int usage_compare(const void *left, const void *right)
{
    return strcmp((*(PbOwnerUsage *const *)left)->owner, (*(PbOwnerUsage *const *)right)->owner);
}

static struct usages usages_collect(const struct call *call)
{
    const struct scheduler *scheduler = &call->broker->scheduler;
    const struct peers *peers = &scheduler->pool.peers;
    struct usages usages = {0};

    for (const struct account *account = accounts_first(scheduler->registry.accounts);
         account != NULL; account = TAILQ_NEXT(account, link))
        ARENA_APPEND(call->arena, usages.items, usages.count,
                     account_describe(account, clock_steady_ms(), call->arena));
    for (size_t i = 0; i < peers->count; i++)
        for (size_t j = 0; j < peers->items[i].status->n_usages; j++)
            ARENA_APPEND(call->arena, usages.items, usages.count,
                         peers->items[i].status->usages[j]);
    if (usages.count > 0)
        qsort((void *)usages.items, usages.count, sizeof(void *), usage_compare);
    return usages;
}

static void limit_lower(PbQuotaUse *use, bool is_set, uint32_t limit)
{
    if (!is_set || (use->limit_setting_case != 0 && use->limit <= limit))
        return;
    use->limit_setting_case = PB_QUOTA_USE_LIMIT_SETTING_LIMIT;
    use->limit = limit;
}

static void quota_apply(PbCallerUsage *caller, const PbQuota *quota)
{
    if (quota == NULL)
        return;
    limit_lower(caller->running, quota->running_setting_case != 0, quota->running);
    limit_lower(caller->queued, quota->queued_setting_case != 0, quota->queued);
    limit_lower(caller->per_minute, quota->per_minute_setting_case != 0, quota->per_minute);
    limit_lower(caller->sandboxes, quota->sandboxes_setting_case != 0, quota->sandboxes);
}

static void image_quota_apply(PbCallerUsage *caller, const struct policy *policy)
{
    struct quota_parameters quota = {0};

    if (!text_is_empty(caller->user_role))
        quota_limit_images(policy, caller->user_role, &quota);
    else if (text_equal(caller->role, ROLE_OWNER))
        return;
    quota_limit_images(policy, caller->role, &quota);
    caller->images_max = quota.images_max;
    caller->image_bytes_max = quota.image_bytes_max;
}

static PbCallerUsage *caller_new(const struct call *call, const PbOwnerUsage *usage)
{
    PbCallerUsage *caller = pb_caller_usage_new(call->arena);

    caller->owner = usage->owner;
    caller->role = usage->role;
    caller->user_role = usage->user_role;
    caller->running = pb_quota_use_new(call->arena);
    caller->queued = pb_quota_use_new(call->arena);
    caller->per_minute = pb_quota_use_new(call->arena);
    caller->sandboxes = pb_quota_use_new(call->arena);
    quota_apply(caller, quota_find(call->core->authority.policy, usage->role));
    quota_apply(caller, quota_find(call->core->authority.policy, usage->user_role));
    image_quota_apply(caller, call->core->authority.policy);
    return caller;
}

static void usage_add(PbCallerUsage *caller, const PbOwnerUsage *usage)
{
    caller->running->used += usage->running;
    caller->queued->used += usage->queued;
    caller->per_minute->used += usage->started_this_minute;
    caller->sandboxes->used += usage->sandboxes;
}

void list_usage_handle(struct call *call)
{
    const char *after = ((const PbListUsageRequest *)call->request)->page_token;
    PbListUsageResponse *page = pb_list_usage_response_new(call->arena);
    struct usages usages = usages_collect(call);
    PbCallerUsage *caller = NULL;

    for (size_t i = 0; i < usages.count; i++) {
        const PbOwnerUsage *usage = usages.items[i];

        if (strcmp(usage->owner, after) <= 0)
            continue;
        if (caller == NULL || !text_equal(caller->owner, usage->owner)) {
            if (caller != NULL && page->n_callers == PAGE_SIZE) {
                page->next_page_token = caller->owner;
                break;
            }
            caller = caller_new(call, usage);
            ARENA_APPEND(call->arena, page->callers, page->n_callers, caller);
        }
        usage_add(caller, usage);
    }
    call_answer(call, page);
}
