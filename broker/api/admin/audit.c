/* Handles the call that searches the audit log. */
#include <inttypes.h>
#include <sys/param.h>

#include "authz/config/settings.h"
#include "authz/policy/values.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/api/admin/handlers.h"
#include "broker/core/audit.h"
#include "broker/store/tables/audit.h"

#define PAGE_USUAL 100
#define PAGE_MAX 500

struct search {
    struct audit_filter filter;
    int64_t start;
};

static int page_read(struct database *database, struct call *call)
{
    const struct search *search = call->state;
    PbListAuditResponse *page = call->response = pb_list_audit_response_new(call->arena);
    int64_t position = search->start;

    int status = database_audit_list(database, &search->filter, &position, call->arena, page);
    if (position != 0)
        page->next_page_token = arena_format(call->arena, "%" PRId64, position);
    return status;
}

static int time_read(const char *field, const char *text, int64_t *time_ms, struct error *error)
{
    if (text_is_empty(text) || clock_parse(text, time_ms) == 0)
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, field, "is not a time",
                     "Write it like 2026-01-31 or 2026-01-31T09:30:00Z, with its time zone");
}

static const char *text_or_null(const char *text)
{
    return text_is_empty(text) ? NULL : text;
}

static int search_init(struct search *search, const PbListAuditRequest *request,
                       struct error *error)
{
    static const char *const outcomes[] = {OUTCOME_ALLOWED, OUTCOME_DENIED, NULL};
    char *end = "";
    size_t chosen = 0;

    search->filter = (struct audit_filter){
        .principal = text_or_null(request->principal),
        .outcome = text_or_null(request->outcome),
        .job_id = text_or_null(request->job_id),
        .until_ms = INT64_MAX,
        .count_max = request->page_size != 0 ? MIN(request->page_size, PAGE_MAX) : PAGE_USUAL,
    };
    search->start =
        text_is_empty(request->page_token) ? INT64_MAX : strtoll(request->page_token, &end, 10);
    if (*end != '\0' || search->start <= 0)
        return error_set(error, ERROR_INVALID_VALUE, "page_token", "did not come from this call",
                         "Pass on next_page_token unchanged");
    if (time_read("since", request->since, &search->filter.since_ms, error) < 0 ||
        time_read("until", request->until, &search->filter.until_ms, error) < 0)
        return -EINVAL;
    return setting_choose("outcome", request->outcome, outcomes, &chosen, error);
}

void list_audit_handle(struct call *call)
{
    struct search *search = call->state = arena_take(call->arena, sizeof(*search));
    struct error error;

    if (search_init(search, call->request, &error) < 0) {
        call_refuse(call, &error);
        return;
    }
    audit_flush(call->core->audit);
    call_read_store(call, page_read, NULL);
}
