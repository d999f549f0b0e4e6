#include "broker/doors/eviction.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

#define GRACE_MS 1000
/* One call closes at most this part of the places, if they are known callers'. */
#define CLOSED_PART 16

/* The connections that may be closed. */
struct choice {
    const char *caller; /* Empty for strangers; NULL for anyone. */
    bool includes_busy;
    size_t count_max;
};

static size_t visitors_close(struct visitors *visitors, struct choice choice)
{
    int64_t now_ms = clock_steady_ms();
    struct visitor *next;
    size_t count = 0;

    for (struct visitor *visitor = TAILQ_FIRST(visitors);
         visitor != NULL && count < choice.count_max && now_ms - visitor->active_ms >= GRACE_MS;
         visitor = next) {
        next = TAILQ_NEXT(visitor, link);
        if ((choice.caller == NULL || text_equal(visitor->caller, choice.caller)) &&
            (choice.includes_busy || visitor->call_count == 0)) {
            visitor->close(visitor->context);
            count++;
        }
    }
    return count;
}

/* Returns how many connections that caller has. If there are strangers, they are the caller. */
static size_t largest_caller_find(const struct visitors *visitors, struct arena *arena,
                                  const char **ret_caller)
{
    struct index counts = {0};
    const struct visitor *visitor;
    size_t largest_count = 0;

    TAILQ_FOREACH (visitor, visitors, link) {
        size_t *count = index_find(&counts, visitor->caller);

        if (count == NULL)
            index_add(&counts, visitor->caller, count = arena_take(arena, sizeof(*count)));
        if (++*count > largest_count) {
            largest_count = *count;
            *ret_caller = visitor->caller;
        }
    }
    *ret_caller = index_find(&counts, "") != NULL ? "" : arena_string(arena, *ret_caller);
    index_clear(&counts, NULL);
    return largest_count;
}

size_t eviction_make_room(struct visitors *visitors, size_t places)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *caller = "";
    size_t held_count = largest_caller_find(visitors, arena, &caller);
    size_t count_max = MAX(places / CLOSED_PART, 1);

    if (text_is_empty(caller))
        return visitors_close(visitors, (struct choice){"", true, SIZE_MAX});

    size_t count = visitors_close(visitors, (struct choice){caller, false, count_max});
    if (count == 0)
        count = visitors_close(visitors, (struct choice){NULL, false, count_max});
    if (count == 0 && held_count > places - places / 4)
        count = visitors_close(visitors, (struct choice){caller, true, 1});
    return count;
}

void eviction_find_largest(struct visitors *visitors, bool only_strangers, struct visitor **largest)
{
    struct visitor *visitor;

    TAILQ_FOREACH (visitor, visitors, link)
        if (!(only_strangers && visitor_is_known(visitor)) &&
            (*largest == NULL || visitor->held_bytes > (*largest)->held_bytes))
            *largest = visitor;
}
