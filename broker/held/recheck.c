#include "broker/held/recheck.h"

#include "base/text.h"
#include "broker/audit.h"
#include "broker/call.h"
#include "broker/held/upkeep.h"

#define PROCESS_OWNERS_MAX 64

/* One question about a sandbox, which may be gone by the time that there is an answer. */
struct recheck {
    struct arena *arena;
    struct broker *broker;
    const char *id;
    struct petition petition;
};

static void sandbox_deny(struct tenancy *tenancy, const PbPrincipal *principal,
                         const struct decision *decision, const struct error *refusal)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbAuditRecord *record = audit_describe(tenancy->broker, principal, decision, refusal, arena);

    record->method = "review";
    record->summary = text_shorten(arena, arena_format(arena, "sandbox %s", tenancy->record->key),
                                   SUMMARY_BYTES_MAX);
    audit_note(tenancy->broker->audit, record);
    upkeep_stop(tenancy);
}

static void on_decided(void *context, const struct decision *decision, const struct error *refusal)
{
    const struct recheck *recheck = context;
    AUTO_ARENA struct arena *arena = recheck->arena;
    struct tenancy *tenancy = tenancy_find_id(recheck->broker, recheck->id);
    struct error narrowing;

    if (tenancy == NULL || tenancy->runner == NULL)
        return;
    if (refusal == NULL && tenancy->record->footing != NULL &&
        grant_check_narrowing(decision->grant, tenancy->record->footing, &narrowing) < 0)
        refusal = &narrowing;

    if (refusal != NULL && refusal->retryable)
        upkeep_recheck_later(tenancy);
    else if (refusal != NULL)
        sandbox_deny(tenancy, recheck->petition.principal, decision, refusal);
}

static void gate_ask(const struct tenancy *tenancy, const PbProcessOwner *asked_about)
{
    struct arena *arena = arena_new();
    const PbProcessOwner *owner = message_copy(arena, asked_about);
    const PbJob *settings = message_copy(arena, tenancy->record->settings);
    struct recheck *recheck = arena_take(arena, sizeof(*recheck));
    PbNeeds *needs = needs_of(settings, tenancy->broker->authority.policy, arena);

    needs->sandbox_limits = pb_limits_new(arena);
    needs->limits = NULL;
    needs->image = settings->image;
    needs->tools = owner->tools;
    needs->n_tools = owner->n_tools;
    *recheck = (struct recheck){arena,
                                tenancy->broker,
                                arena_string(arena, tenancy->id),
                                {owner->principal, PERMISSION_JOB_START, .needs = needs}};
    authority_decide(&tenancy->broker->authority, &recheck->petition, arena, on_decided, recheck);
}

void recheck_sandbox(struct tenancy *tenancy)
{
    const PbTenancy *record = tenancy->record;
    PbProcessOwner latest_user;

    tenancy->awaits_recheck = false;
    if (tenancy->runner == NULL)
        return;
    /* A right that cannot be checked counts as lost. */
    if (record->has_unlisted_owners) {
        upkeep_stop(tenancy);
        return;
    }

    protobuf_c_message_init(PB_PROCESS_OWNER, &latest_user);
    latest_user.principal = record->principal;
    gate_ask(tenancy, &latest_user);
    for (size_t i = 0; i < record->n_process_owners && tenancy->runner != NULL; i++)
        gate_ask(tenancy, record->process_owners[i]);
}

void recheck_all(struct broker *broker)
{
    struct tenancy *tenancy;

    TAILQ_FOREACH (tenancy, &broker->tenancies->all, link)
        recheck_sandbox(tenancy);
}

static bool tokens_are_valid(const PbTenancy *record, const struct keyring *keyring)
{
    for (size_t i = 0; i < record->n_process_owners; i++)
        if (!keyring_vouches_for(keyring, record->process_owners[i]->principal->token_id))
            return false;
    return !record->has_unlisted_owners &&
           keyring_vouches_for(keyring, record->principal->token_id);
}

void recheck_tokens(struct broker *broker)
{
    struct tenancy *tenancy;

    TAILQ_FOREACH (tenancy, &broker->tenancies->all, link)
        if (tenancy->runner != NULL &&
            !tokens_are_valid(tenancy->record, broker->authority.keyring))
            recheck_sandbox(tenancy);
}

static bool owner_is_listed(const PbTenancy *record, const PbProcessOwner *owner)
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
    struct tenancy *tenancy = tenancy_find_id(job->broker, job->ticket->sandbox_id);
    PbProcessOwner owner;

    if (tenancy == NULL || job->ticket->needs->has_no_program)
        return;

    /* The first tool is the one that ran the program. Any others only moved its files. */
    protobuf_c_message_init(PB_PROCESS_OWNER, &owner);
    owner.principal = job->ticket->principal;
    owner.tools = job->ticket->needs->tools;
    owner.n_tools = 1;
    if (!owner_is_listed(tenancy->record, &owner)) {
        if (tenancy->record->n_process_owners < PROCESS_OWNERS_MAX)
            tenancy_add_process_owner(tenancy, &owner);
        else
            tenancy->record->has_unlisted_owners = true;
        tenancy_save(tenancy, NULL, NULL);
    }
    /* The right may have gone just as the job ended. */
    if (job->ticket->cancelled || job->is_under_review)
        upkeep_recheck_later(tenancy);
}
