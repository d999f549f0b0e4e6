#include "authz/quota.h"

#include <stdio.h>

#include "base/memory.h"

#define IMAGES_USUAL 100
#define IMAGE_USUAL_BYTES (100 * GIB)

const PbQuota *quota_find(const struct policy *policy, const char *role)
{
    const PbRole *rules = policy->checks_roles ? index_find(&policy->roles, role) : NULL;

    return rules != NULL ? rules->quota : NULL;
}

void quota_limit_images(const struct policy *policy, const char *role,
                        struct quota_parameters *parameters)
{
    const PbQuota *quota = quota_find(policy, role);
    uint32_t count = quota != NULL && quota->images != 0 ? quota->images : IMAGES_USUAL;
    uint64_t bytes = quota != NULL && quota->image_storage != NULL ? quota->image_storage->bytes
                                                                   : IMAGE_USUAL_BYTES;

    if (parameters->images_max == 0 || count < parameters->images_max)
        parameters->images_max = count;
    if (parameters->image_bytes_max == 0 || bytes < parameters->image_bytes_max)
        parameters->image_bytes_max = bytes;
}

static int refuse(const char *key, const char *role, uint32_t limit, struct error *error)
{
    char text[16];

    snprintf(text, sizeof(text), "%u", limit);
    return error_set(error, ERROR_QUOTA_EXCEEDED, key, role, text);
}

int quota_check_role(const struct policy *policy, const char *role, const struct quota_usage *usage,
                     struct quota_parameters *parameters, struct error *error)
{
    const PbQuota *quota = quota_find(policy, role);

    if (quota == NULL)
        return 0;
    /* A zero means that the key was left out, because the configuration refuses an explicit
     * zero. */
    if (quota->running != 0 &&
        (parameters->running_max == 0 || quota->running < parameters->running_max))
        parameters->running_max = quota->running;

    bool counts_start = quota->per_minute != 0 && usage->starts_program;

    if (usage->adds_sandbox && quota->sandboxes_setting_case != 0 &&
        usage->sandboxes >= quota->sandboxes)
        return refuse("sandboxes", role, quota->sandboxes, error);
    if (quota->queued != 0 && usage->queued >= quota->queued)
        return refuse("queued", role, quota->queued, error);
    if (counts_start && usage->started_this_minute >= quota->per_minute) {
        refuse("per_minute", role, quota->per_minute, error);
        error->retry_after_ms = usage->next_expiry_ms;
        return -EAGAIN;
    }
    return 0;
}
