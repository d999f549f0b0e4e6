#include "broker/listeners/common/eviction.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

#define GRACE_MS 1000
/* One eviction closes at most one sixteenth of a group's authenticated connections. */
#define CLOSED_PART 16

/* Selects the connections that may be closed. */
struct choice {
    const char *caller; /* Empty for anonymous connections. NULL for any caller. */
    bool includes_busy;
    size_t count_max;
};

static size_t clients_close(struct clients *clients, struct choice choice)
{
    int64_t now_ms = clock_steady_ms();
    struct client *next;
    size_t count = 0;

    for (struct client *client = TAILQ_FIRST(clients);
         client != NULL && count < choice.count_max && now_ms - client->active_ms >= GRACE_MS;
         client = next) {
        next = TAILQ_NEXT(client, link);
        if ((choice.caller == NULL || text_equal(client->caller, choice.caller)) &&
            (choice.includes_busy || client->call_count == 0)) {
            client->close(client->context);
            count++;
        }
    }
    return count;
}

/* Finds the caller with the most connections, and returns how many it has. If there are anonymous
 * connections, they are chosen, and count as one caller. */
static size_t largest_caller_find(const struct clients *clients, struct arena *arena,
                                  const char **ret_caller)
{
    struct index counts = {0};
    const struct client *client;
    size_t largest_count = 0;

    TAILQ_FOREACH (client, clients, link) {
        size_t *count = index_find(&counts, client->caller);

        if (count == NULL)
            index_add(&counts, client->caller, count = arena_take(arena, sizeof(*count)));
        if (++*count > largest_count) {
            largest_count = *count;
            *ret_caller = client->caller;
        }
    }
    *ret_caller = index_find(&counts, "") != NULL ? "" : arena_string(arena, *ret_caller);
    index_clear(&counts, NULL);
    return largest_count;
}

size_t eviction_make_room(struct clients *clients, size_t places)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *caller = "";
    size_t held_count = largest_caller_find(clients, arena, &caller);
    size_t count_max = MAX(places / CLOSED_PART, 1);

    if (text_is_empty(caller))
        return clients_close(clients, (struct choice){"", true, SIZE_MAX});

    size_t count = clients_close(clients, (struct choice){caller, false, count_max});
    if (count == 0)
        count = clients_close(clients, (struct choice){NULL, false, count_max});
    if (count == 0 && held_count > places - places / 4)
        count = clients_close(clients, (struct choice){caller, true, 1});
    return count;
}

/* Adds up the memory of one caller's connections. */
struct caller_memory {
    size_t bytes;
    struct client *largest;
};

static struct caller_memory *memory_add(struct index *callers, struct client *client,
                                        struct arena *arena)
{
    struct caller_memory *memory = index_find(callers, client->caller);

    if (memory == NULL)
        index_add(callers, client->caller, memory = arena_take(arena, sizeof(*memory)));
    memory->bytes += client->held_bytes;
    if (memory->largest == NULL || client->held_bytes > memory->largest->held_bytes)
        memory->largest = client;
    return memory;
}

struct client *eviction_find_largest(struct clients *const groups[CONNECTION_TABLE_GROUP_COUNT],
                                     bool only_anonymous)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct index callers = {0};
    struct caller_memory most = {0};
    struct client *client;

    for (size_t i = 0; i < CONNECTION_TABLE_GROUP_COUNT; i++)
        TAILQ_FOREACH (client, groups[i], link) {
            if (client->held_bytes == 0 || (only_anonymous && client_is_known(client)))
                continue;

            const struct caller_memory *memory = memory_add(&callers, client, arena);
            if (memory->bytes > most.bytes)
                most = *memory;
        }
    index_clear(&callers, NULL);
    return most.largest;
}
