/* Handles the call that searches the audit log. */
#include <inttypes.h>
#include <sys/param.h>

#include "authz/config/settings.h"
#include "authz/policy/values.h"
#include "base/text.h"
#include "broker/api/admin/handlers.h"
#include "broker/core/audit.h"
#include "broker/rpc/filter.h"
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

static int search_init(struct search *search, const PbListAuditRequest *request,
                       struct error *error)
{
    static const char *const outcomes[] = {OUTCOME_ALLOWED, OUTCOME_DENIED, NULL};
    char *end = "";
    size_t chosen = 0;

    search->filter = (struct audit_filter){
        .principal = filter_text(request->principal),
        .outcome = filter_text(request->outcome),
        .job_id = filter_text(request->job_id),
        .role = filter_text(request->role),
        .method = filter_text(request->method),
        .code = filter_text(request->code),
        .count_max = request->page_size != 0 ? MIN(request->page_size, PAGE_MAX) : PAGE_USUAL,
    };
    search->start =
        text_is_empty(request->page_token) ? INT64_MAX : strtoll(request->page_token, &end, 10);
    if (*end != '\0' || search->start <= 0)
        return error_set(error, ERROR_INVALID_VALUE, "page_token", "did not come from this call",
                         "Pass on next_page_token unchanged");
    if (filter_period(request->since, request->until, &search->filter.since_ms,
                      &search->filter.until_ms, error) < 0)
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
