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

/* What one caller's connections hold. */
struct caller_memory {
    size_t bytes;
    struct visitor *largest;
};

static struct caller_memory *memory_add(struct index *callers, struct visitor *visitor,
                                        struct arena *arena)
{
    struct caller_memory *memory = index_find(callers, visitor->caller);

    if (memory == NULL)
        index_add(callers, visitor->caller, memory = arena_take(arena, sizeof(*memory)));
    memory->bytes += visitor->held_bytes;
    if (memory->largest == NULL || visitor->held_bytes > memory->largest->held_bytes)
        memory->largest = visitor;
    return memory;
}

struct visitor *eviction_find_largest(struct visitors *const groups[LOBBY_GROUP_COUNT],
                                      bool only_strangers)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct index callers = {0};
    struct caller_memory most = {0};
    struct visitor *visitor;

    for (size_t i = 0; i < LOBBY_GROUP_COUNT; i++)
        TAILQ_FOREACH (visitor, groups[i], link) {
            if (visitor->held_bytes == 0 || (only_strangers && visitor_is_known(visitor)))
                continue;

            const struct caller_memory *memory = memory_add(&callers, visitor, arena);
            if (memory->bytes > most.bytes)
                most = *memory;
        }
    index_clear(&callers, NULL);
    return most.largest;
}
