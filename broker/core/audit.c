#include "broker/core/audit.h"

#include <sys/queue.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "broker/core/core.h"
#include "broker/core/retention.h"
#include "broker/store/store.h"
#include "broker/store/tables/audit.h"

#define GATHER_MS 1000
#define GATHERED_MAX 1024
/* While the store is failing, this many batches wait for it. Later ones are dropped, and that is
 * logged. */
#define UNWRITTEN_MAX 64
#define READS_GATHER_MS (15 * 60 * SECOND_MS)
#define READS_MAX 4096

struct line {
    int64_t at_ms;
    PbAuditRecord *record;
};

/* Holds the records that go into one write. */
struct audit_batch {
    TAILQ_ENTRY(audit_batch) link;
    struct audit *audit;
    struct arena *arena;
    struct line lines[GATHERED_MAX];
    size_t count;
};

/* Holds the reads that have been recorded lately. Each record's `count` is how often its call has
 * been repeated since. */
struct recent_reads {
    struct arena *arena; /* NULL while there are none. */
    PbAuditRecord **records;
    size_t count;
    struct index by_content;
};

struct audit {
    struct core *core;
    struct event *timer;
    struct audit_batch *current; /* NULL if no record is waiting. */
    struct index repeats;        /* Finds a record in the current batch by its content. */
    TAILQ_HEAD(, audit_batch) unwritten;
    size_t unwritten_count;
    struct recent_reads reads;
    struct event *reads_timer;
};

static int audit_batch_write(struct database *database, void *context)
{
    const struct audit_batch *batch = context;
    int status = 0;

    for (size_t i = 0; status == 0 && i < batch->count; i++)
        status = database_audit_append(database, batch->lines[i].at_ms, batch->lines[i].record);
    return status;
}

static void on_written(void *context, int status)
{
    struct audit_batch *batch = context;
    struct audit *audit = batch->audit;

    if (status < 0 && audit->unwritten_count < UNWRITTEN_MAX && !audit->core->is_closing) {
        TAILQ_INSERT_TAIL(&audit->unwritten, batch, link);
        audit->unwritten_count++;
        if (!evtimer_pending(audit->timer, NULL))
            timer_start(audit->timer, GATHER_MS);
        return;
    }
    for (size_t i = 0; status == 0 && i < batch->count; i++)
        retention_count_audit(audit->core->retention, batch->lines[i].record);
    if (status < 0)
        log_line("%zu audit records could not be stored, and are lost.", batch->count);
    arena_free(batch->arena);
}

void audit_flush(struct audit *audit)
{
    struct audit_batch *batch = TAKE_POINTER(audit->current);

    event_del(audit->timer);
    index_clear(&audit->repeats, NULL);
    if (batch != NULL)
        TAILQ_INSERT_TAIL(&audit->unwritten, batch, link);
    while ((batch = TAILQ_FIRST(&audit->unwritten)) != NULL) {
        TAILQ_REMOVE(&audit->unwritten, batch, link);
        store_submit(audit->core->store,
                     &(struct store_operation){audit_batch_write, on_written, batch});
    }
    audit->unwritten_count = 0;
}

static void on_timer(int fd, short what, void *context)
{
    audit_flush(context);
}

static struct audit_batch *audit_batch_start(struct audit *audit)
{
    struct arena *arena = arena_new();
    struct audit_batch *batch = arena_take(arena, sizeof(*batch));

    batch->audit = audit;
    batch->arena = arena;
    timer_start(audit->timer, GATHER_MS);
    return batch;
}

/* Every field is text, or a count above zero, so the packed form holds no NUL. */
static char *content_of(const PbAuditRecord *record, struct arena *arena)
{
    Bytes packed = message_pack(arena, record);

    return arena_copy(arena, packed.data, packed.len);
}

void audit_note(struct audit *audit, const PbAuditRecord *record)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    const char *content = content_of(record, scratch);
    PbAuditRecord *earlier = index_find(&audit->repeats, content);

    if (earlier != NULL) {
        earlier->count += record->count;
        return;
    }
    if (audit->current == NULL)
        audit->current = audit_batch_start(audit);

    struct audit_batch *batch = audit->current;
    struct line *line = &batch->lines[batch->count++];
    line->at_ms = clock_calendar_ms();
    line->record = message_copy(batch->arena, record);
    index_add(&audit->repeats, arena_string(batch->arena, content), line->record);
    if (batch->count == GATHERED_MAX)
        audit_flush(audit);
}

static void reads_clear(struct recent_reads *reads)
{
    index_clear(&reads->by_content, NULL);
    arena_free(reads->arena);
    *reads = (struct recent_reads){0};
}

void audit_settle_reads(struct audit *audit)
{
    event_del(audit->reads_timer);
    for (size_t i = 0; i < audit->reads.count; i++)
        if (audit->reads.records[i]->count > 0)
            audit_note(audit, audit->reads.records[i]);
    reads_clear(&audit->reads);
}

static void on_reads_timer(int fd, short what, void *context)
{
    audit_settle_reads(context);
}

void audit_note_read(struct audit *audit, const PbAuditRecord *record)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    struct recent_reads *reads = &audit->reads;
    const char *content = content_of(record, scratch);
    PbAuditRecord *known = index_find(&reads->by_content, content);

    if (known != NULL) {
        known->count++;
        return;
    }
    audit_note(audit, record);
    if (reads->count == READS_MAX)
        audit_settle_reads(audit);
    if (reads->arena == NULL) {
        reads->arena = arena_new();
        timer_start(audit->reads_timer, READS_GATHER_MS);
    }
    known = message_copy(reads->arena, record);
    known->count = 0;
    ARENA_APPEND(reads->arena, reads->records, reads->count, known);
    index_add(&reads->by_content, arena_string(reads->arena, content), known);
}

PbAuditRecord *audit_describe(const struct core *core, const PbPrincipal *principal,
                              const struct decision *decision, const struct error *refusal,
                              struct arena *arena)
{
    PbAuditRecord *record = pb_audit_record_new(arena);

    if (principal != NULL) {
        record->principal = principal->name;
        record->role = principal->role;
    }
    if (principal != NULL && principal->on_behalf_of != NULL) {
        record->user = principal->on_behalf_of->user;
        record->channel = principal->on_behalf_of->channel;
        record->user_role = text_or_empty(decision->user_role);
    }
    record->outcome = refusal == NULL ? OUTCOME_ALLOWED : OUTCOME_DENIED;
    if (refusal != NULL) {
        record->code = (char *)refusal->code;
        record->reason = text_shorten(arena, refusal->message, SUMMARY_BYTES_MAX);
    } else if (decision->has_failed_open) {
        record->code = CODE_FAIL_OPEN;
    }
    record->rule = (char *)decision->rule;
    record->policy =
        arena_copy(arena, core->authority.policy->fingerprint, FINGERPRINT_SHORT_LENGTH);
    record->count = 1;
    return record;
}

struct audit *audit_new(struct core *core)
{
    struct audit *audit = memory_new(sizeof(*audit));

    audit->core = core;
    audit->timer = timer_new(core->loop, on_timer, audit);
    audit->reads_timer = timer_new(core->loop, on_reads_timer, audit);
    TAILQ_INIT(&audit->unwritten);
    return audit;
}

void audit_free(struct audit *audit)
{
    if (audit == NULL)
        return;
    loop_forget(&audit->timer);
    loop_forget(&audit->reads_timer);
    reads_clear(&audit->reads);
    free(audit);
}
