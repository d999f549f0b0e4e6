#include "broker/held/recheck.h"

#include "base/text.h"
#include "broker/audit.h"
#include "broker/call.h"
#include "broker/held/sandbox_lifecycle.h"

#define PROCESS_OWNERS_MAX 64

/* One question about a sandbox, which may be gone by the time that there is an answer. */
struct recheck {
    struct arena *arena;
    struct broker *broker;
    const char *id;
    struct authz_request authz_request;
};

static void sandbox_deny(struct sandbox_record *held, const PbPrincipal *principal,
                         const struct decision *decision, const struct error *refusal)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbAuditRecord *record = audit_describe(held->broker, principal, decision, refusal, arena);

    record->method = "review";
    record->summary = text_shorten(arena, arena_format(arena, "sandbox %s", held->record->key),
                                   SUMMARY_BYTES_MAX);
    audit_note(held->broker->audit, record);
    sandbox_lifecycle_stop(held);
}

static void on_decided(void *context, const struct decision *decision, const struct error *refusal)
{
    const struct recheck *recheck = context;
    AUTO_ARENA struct arena *arena = recheck->arena;
    struct sandbox_record *held = sandbox_record_find_id(recheck->broker, recheck->id);
    struct error narrowing;

    if (held == NULL || held->runner == NULL)
        return;
    if (refusal == NULL && held->record->snapshot != NULL &&
        grant_check_narrowing(decision->grant, held->record->snapshot, &narrowing) < 0)
        refusal = &narrowing;

    if (refusal != NULL && refusal->retryable)
        sandbox_lifecycle_recheck_later(held);
    else if (refusal != NULL)
        sandbox_deny(held, recheck->authz_request.principal, decision, refusal);
}

static void gate_ask(const struct sandbox_record *held, const PbProcessOwner *asked_about)
{
    struct arena *arena = arena_new();
    const PbProcessOwner *owner = message_copy(arena, asked_about);
    const PbJob *settings = message_copy(arena, held->record->settings);
    struct recheck *recheck = arena_take(arena, sizeof(*recheck));
    PbNeeds *needs = needs_of(settings, held->broker->authority.policy, arena);

    needs->sandbox_limits = pb_limits_new(arena);
    needs->limits = NULL;
    needs->image = settings->image;
    needs->tools = owner->tools;
    needs->n_tools = owner->n_tools;
    *recheck = (struct recheck){arena,
                                held->broker,
                                arena_string(arena, held->id),
                                {owner->principal, PERMISSION_JOB_START, .needs = needs}};
    authority_decide(&held->broker->authority, &recheck->authz_request, arena, on_decided, recheck);
}

void recheck_sandbox(struct sandbox_record *held)
{
    const PbSandboxRecord *record = held->record;
    PbProcessOwner latest_user;

    held->awaits_recheck = false;
    if (held->runner == NULL)
        return;
    /* A right that cannot be checked counts as lost. */
    if (record->has_unlisted_owners) {
        sandbox_lifecycle_stop(held);
        return;
    }

    protobuf_c_message_init(PB_PROCESS_OWNER, &latest_user);
    latest_user.principal = record->principal;
    gate_ask(held, &latest_user);
    for (size_t i = 0; i < record->n_process_owners && held->runner != NULL; i++)
        gate_ask(held, record->process_owners[i]);
}

void recheck_all(struct broker *broker)
{
    struct sandbox_record *held;

    TAILQ_FOREACH (held, &broker->sandbox_table->all, link)
        recheck_sandbox(held);
}

static bool tokens_are_valid(const PbSandboxRecord *record, const struct keyring *keyring)
{
    for (size_t i = 0; i < record->n_process_owners; i++)
        if (!keyring_vouches_for(keyring, record->process_owners[i]->principal->token_id))
            return false;
    return !record->has_unlisted_owners &&
           keyring_vouches_for(keyring, record->principal->token_id);
}

void recheck_tokens(struct broker *broker)
{
    struct sandbox_record *held;

    TAILQ_FOREACH (held, &broker->sandbox_table->all, link)
        if (held->runner != NULL && !tokens_are_valid(held->record, broker->authority.keyring))
            recheck_sandbox(held);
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

void recheck_note_leftovers(const struct job *job)
{
    struct sandbox_record *held = sandbox_record_find_id(job->broker, job->metadata->sandbox_id);
    PbProcessOwner owner;

    if (held == NULL || job->metadata->needs->has_no_program)
        return;

    /* The first tool is the one that ran the program. Any others only moved its files. */
    protobuf_c_message_init(PB_PROCESS_OWNER, &owner);
    owner.principal = job->metadata->principal;
    owner.tools = job->metadata->needs->tools;
    owner.n_tools = 1;
    if (!owner_is_listed(held->record, &owner)) {
        if (held->record->n_process_owners < PROCESS_OWNERS_MAX)
            sandbox_record_add_process_owner(held, &owner);
        else
            held->record->has_unlisted_owners = true;
        sandbox_record_save(held, NULL, NULL);
    }
    /* The right may have gone just as the job ended. */
    if (job->metadata->cancelled || job->is_being_reauthorized)
        sandbox_lifecycle_recheck_later(held);
}
