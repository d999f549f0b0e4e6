/* These commands check a configuration, and make the broker load it. */
#include "authz/config/advice.h"
#include "base/log.h"
#include "base/text.h"
#include "clients/cli/policy/offline.h"

static void warnings_print(char *const *warnings, size_t count)
{
    char line[1024];

    for (size_t i = 0; i < count; i++) {
        text_copy_printable(line, sizeof(line), warnings[i]);
        printf("warning: %s\n", line);
    }
}

static int check_run(struct invocation *invocation)
{
    AUTO(policy_free) struct policy *policy = NULL;

    if (offline_policy_load(invocation, &policy) < 0)
        return -EINVAL;

    struct string_list warnings = advice_for(policy, invocation->arena);
    warnings_print(warnings.items, warnings.count);
    printf("The policy %.*s is valid, with %zu %s.\n", FINGERPRINT_SHORT_LENGTH,
           policy->fingerprint, warnings.count, warnings.count == 1 ? "warning" : "warnings");
    return EXIT_SUCCESS;
}

const struct command policy_check_command = {
    .name = "policy check",
    .summary = "check the configuration, without a broker",
    .details = "Reads the configuration and the sandgate.local.yaml beside it. Exits with 125 if a "
               "broker\n"
               "would refuse them, and warns of policy that contradicts itself.\n",
    .run = check_run,
};

static int reload_run(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    PbReloadResponse *response = NULL;

    if (invocation_call(invocation, CALL_RELOAD, pb_reload_request_new(arena), arena, &response) <
        0) {
        if (error_is(&invocation->error, ERROR_CONFIG_INVALID))
            log_line("The old policy stays in force.");
        return -EREMOTEIO;
    }
    if (invocation->json) {
        json_print(response);
        return EXIT_SUCCESS;
    }
    warnings_print(response->warnings, response->n_warnings);
    printf("The policy %s is %s in force.\n", response->policy,
           response->changed ? "now" : "still");
    return EXIT_SUCCESS;
}

const struct command reload_command = {
    .name = "reload",
    .summary = "make the broker read its configuration again",
    .details = "Swaps the broker's whole policy for what its files now say, or keeps the old one "
               "and says\n"
               "why. Jobs whose rights have gone are stopped. Needs the route policy:reload.\n",
    .json_help = "print JSON",
    .run = reload_run,
};
