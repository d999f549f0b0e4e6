#include "clients/chat/bridge/seen_events.h"

#include <string.h>

#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/codec/digest.h"

#define ENTRIES_MAX 65536

struct seen_events {
    struct index by_name;
    size_t count;
    struct memory_entry {
        char name[DIGEST_TEXT_SIZE];
        char content[DIGEST_TEXT_SIZE];
    } entries[ENTRIES_MAX];
};

struct seen_events *seen_events_new(void)
{
    return memory_new(sizeof(struct seen_events));
}

void seen_events_free(struct seen_events *seen)
{
    index_clear(&seen->by_name, NULL);
    free(seen);
}

enum seen_events_match seen_events_note(struct seen_events *seen, const char *name, Bytes content)
{
    struct memory_entry noted;

    digest_of(bytes_of(name, strlen(name)), noted.name);
    digest_of(content, noted.content);

    const struct memory_entry *earlier = index_find(&seen->by_name, noted.name);
    if (earlier != NULL)
        return text_equal(earlier->content, noted.content) ? SEEN_EVENTS_SAME
                                                           : SEEN_EVENTS_DIFFERENT;

    struct memory_entry *entry = &seen->entries[seen->count++ % ENTRIES_MAX];
    index_remove(&seen->by_name, entry->name);
    *entry = noted;
    index_add(&seen->by_name, entry->name, entry);
    return SEEN_EVENTS_NEW;
}
