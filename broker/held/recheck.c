#include "broker/held/recheck.h"

#include "authz/needs.h"
#include "base/text.h"
#include "broker/core/audit.h"
#include "broker/held/lifecycle.h"

#define PROCESS_OWNERS_MAX 64
#define RECHECK_PAUSE_MS 1000

/* One request to the gate about a sandbox. The sandbox may be gone by the time of the answer. */
struct recheck {
    struct arena *arena;
    struct sandbox_table *table;
    const char *id;
    struct authz_request authz_request;
};

static bool may_have_processes(const struct sandbox *sandbox)
{
    return sandbox->worker != NULL ||
           (sandbox->record->keeps_processes && !sandbox->record->is_released);
}

/* Stopping alone would not end processes that are saved with the sandbox or in its checkpoints. */
static void processes_end(struct sandbox *sandbox)
{
    if (TAKE(sandbox->record->keeps_processes, false)) {
        sandbox->record->process_generation++;
        sandbox->record->was_killed = true;
        sandbox_save(sandbox, NULL, NULL);
    }
    sandbox_stop(sandbox);
}

static void sandbox_deny(struct sandbox *sandbox, const PbPrincipal *principal,
                         const struct decision *decision, const struct error *refusal)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbAuditRecord *record = audit_describe(sandbox->core, principal, decision, refusal, arena);

    record->method = "review";
    record->summary = text_shorten(arena, arena_format(arena, "sandbox %s", sandbox->record->key),
                                   SUMMARY_BYTES_MAX);
    audit_note(sandbox->core->audit, record);
    processes_end(sandbox);
}

static void on_recheck_due(int fd, short what, void *context)
{
    const struct sandbox_table *table = context;
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &table->all, link)
        if (sandbox->awaits_recheck)
            recheck_sandbox(sandbox);
}

static void recheck_later(struct sandbox *sandbox)
{
    struct sandbox_table *table = sandbox->table;

    sandbox->awaits_recheck = true;
    if (table->recheck == NULL)
        table->recheck = timer_new(table->core->loop, on_recheck_due, table);
    if (!evtimer_pending(table->recheck, NULL))
        timer_start(table->recheck, RECHECK_PAUSE_MS);
}

static void on_decided(void *context, const struct decision *decision, const struct error *refusal)
{
    const struct recheck *recheck = context;
    AUTO_ARENA struct arena *arena = recheck->arena;
    struct sandbox *sandbox = sandbox_find_id(recheck->table, recheck->id);
    struct error narrowing;

    if (sandbox == NULL || !may_have_processes(sandbox))
        return;
    if (refusal == NULL && sandbox->record->snapshot != NULL &&
        grant_check_narrowing(decision->grant, sandbox->record->snapshot, &narrowing) < 0)
        refusal = &narrowing;

    if (refusal != NULL && refusal->retryable)
        recheck_later(sandbox);
    else if (refusal != NULL)
        sandbox_deny(sandbox, recheck->authz_request.principal, decision, refusal);
}

static void gate_ask(const struct sandbox *sandbox, const PbProcessOwner *asked_about)
{
    struct arena *arena = arena_new();
    const PbProcessOwner *owner = message_copy(arena, asked_about);
    const PbJob *settings = message_copy(arena, sandbox->record->settings);
    struct recheck *recheck = arena_take(arena, sizeof(*recheck));
    PbNeeds *needs = needs_of(settings, sandbox->core->authority.policy, arena);

    needs->sandbox_limits = pb_limits_new(arena);
    needs->limits = NULL;
    needs->image = settings->image;
    needs->tools = owner->tools;
    needs->n_tools = owner->n_tools;
    *recheck = (struct recheck){arena,
                                sandbox->table,
                                arena_string(arena, sandbox->id),
                                {owner->principal, PERMISSION_JOB_START, .needs = needs}};
    authority_decide(&sandbox->core->authority, &recheck->authz_request, arena, on_decided,
                     recheck);
}

void recheck_sandbox(struct sandbox *sandbox)
{
    const PbSandboxRecord *record = sandbox->record;
    PbProcessOwner latest_user;

    sandbox->awaits_recheck = false;
    if (!may_have_processes(sandbox))
        return;
    /* If too many callers have left processes to list them all, their rights cannot be checked, so
     * the sandbox is stopped. */
    if (record->has_unlisted_owners) {
        processes_end(sandbox);
        return;
    }

    protobuf_c_message_init(PB_PROCESS_OWNER, &latest_user);
    latest_user.principal = record->principal;
    gate_ask(sandbox, &latest_user);
    for (size_t i = 0; i < record->n_process_owners && may_have_processes(sandbox); i++)
        gate_ask(sandbox, record->process_owners[i]);
}

void recheck_all(struct sandbox_table *table)
{
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &table->all, link)
        recheck_sandbox(sandbox);
}

static bool tokens_are_valid(const PbSandboxRecord *record, const struct token_table *tokens)
{
    for (size_t i = 0; i < record->n_process_owners; i++)
        if (!token_table_is_valid(tokens, record->process_owners[i]->principal->token_id))
            return false;
    return !record->has_unlisted_owners &&
           token_table_is_valid(tokens, record->principal->token_id);
}

void recheck_tokens(struct sandbox_table *table)
{
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &table->all, link)
        if (may_have_processes(sandbox) &&
            !tokens_are_valid(sandbox->record, table->core->authority.tokens))
            recheck_sandbox(sandbox);
}

static bool owner_is_listed(const PbSandboxRecord *record, const PbProcessOwner *owner)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes packed = message_pack(arena, owner);

    for (size_t i = 0; i < record->n_process_owners; i++)
        if (bytes_equal(packed, message_pack(arena, record->process_owners[i])))
            return true;
    return false;
}

static void owner_list(struct sandbox *sandbox, const PbProcessOwner *owner)
{
    if (owner_is_listed(sandbox->record, owner))
        return;
    if (sandbox->record->n_process_owners < PROCESS_OWNERS_MAX)
        sandbox_add_process_owner(sandbox, owner);
    else
        sandbox->record->has_unlisted_owners = true;
    sandbox_save(sandbox, NULL, NULL);
}

void recheck_note_leftovers(struct sandbox_table *table, const struct job *job)
{
    struct sandbox *sandbox = sandbox_find_id(table, job->metadata->sandbox_id);
    PbProcessOwner owner;

    if (sandbox == NULL || job->metadata->needs->has_no_program)
        return;

    /* The first tool is the one that ran the program. Any others only moved its files. */
    protobuf_c_message_init(PB_PROCESS_OWNER, &owner);
    owner.principal = job->metadata->principal;
    owner.tools = job->metadata->needs->tools;
    owner.n_tools = 1;
    owner_list(sandbox, &owner);
    /* The caller may have lost the right just as the job ended. */
    if (job->metadata->cancelled || job->is_being_reauthorized)
        recheck_later(sandbox);
}

void recheck_note_fork(struct sandbox *fork, const struct sandbox *source)
{
    PbSandboxRecord *record = fork->record;

    record->process_generation = source->record->process_generation;
    if (!source->record->keeps_processes)
        return;
    record->keeps_processes = true;
    record->has_unlisted_owners |= source->record->has_unlisted_owners;
    for (size_t i = 0; i < source->record->n_process_owners; i++)
        owner_list(fork, source->record->process_owners[i]);
    recheck_later(fork);
}
