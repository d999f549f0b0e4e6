/* decide: prints, for each round, the nanoseconds that the gate takes over a job with 1,000
 * roles. */
#include <stdio.h>

#include "authz/config/load.h"
#include "authz/gate.h"
#include "authz/needs.h"
#include "base/clock.h"
#include "base/memory.h"

#define ROLE_COUNT 1000
#define ROUNDS 5
#define DECISIONS_IN_A_ROUND 200000

static struct policy *policy_make(struct arena *arena)
{
    char *text = arena_take(arena, MIB);
    char *end = stpcpy(text, "schema_version: 1\nauthorization:\n  roles:\n");
    struct policy *policy = NULL;
    struct error error;

    for (int i = 0; i < ROLE_COUNT; i++)
        end += sprintf(
            end,
            "    role%d: {sandbox: {allow: true}, quota: {queued: 9}, profiles: {allow: [default]},"
            " tools: {allow: [shell, code, exec], deny: [forward]}}\n",
            i);
    if (policy_parse("the benchmark's policy", text, &policy, &error) < 0)
        error_log(&error);
    return policy;
}

/* Returns -1 unless every decision is a grant. */
static int64_t round_measure_ns(const struct policy *policy, const struct token_table *tokens,
                                struct arena *arena)
{
    PbPrincipal *principals[ROLE_COUNT];
    PbJob *job = pb_job_new(arena);
    struct decision decision;
    struct error error;

    job->shell = "true";
    for (int i = 0; i < ROLE_COUNT; i++) {
        principals[i] = pb_principal_new(arena);
        principals[i]->role = arena_format(arena, "role%d", i * 617 % ROLE_COUNT);
        principals[i]->token_id = "token";
    }

    int64_t started_us = clock_steady_us();
    for (int i = 0; i < DECISIONS_IN_A_ROUND; i++) {
        AUTO_ARENA struct arena *scratch = arena_new();
        struct authz_request authz_request = {principals[i % ROLE_COUNT], PERMISSION_JOB_START,
                                              .needs = needs_of(job, policy, scratch)};

        if (gate_decide(policy, tokens, &authz_request, &(struct query_batch){scratch}, &decision,
                        &error) < 0)
            return -1;
    }
    return (clock_steady_us() - started_us) * 1000 / DECISIONS_IN_A_ROUND;
}

int main(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO(policy_free) struct policy *policy = policy_make(arena);
    struct token_table *tokens = token_table_new();
    int64_t ns = policy != NULL ? 0 : -1;

    token_table_put(tokens, &(struct token){.id = "token"});
    for (int round = 0; ns >= 0 && round < ROUNDS; round++) {
        ns = round_measure_ns(policy, tokens, arena);
        printf("%lld\n", (long long)ns);
    }
    token_table_free(tokens);
    return ns >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
