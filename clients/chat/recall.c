#include "clients/chat/recall.h"

#include <string.h>

#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/digest.h"

#define ENTRIES_MAX 65536

struct recall {
    struct index by_name;
    size_t count;
    struct memory_entry {
        char name[DIGEST_TEXT_SIZE];
        char content[DIGEST_TEXT_SIZE];
    } entries[ENTRIES_MAX];
};

struct recall *recall_new(void)
{
    return memory_new(sizeof(struct recall));
}

void recall_free(struct recall *recall)
{
    index_clear(&recall->by_name, NULL);
    free(recall);
}

enum recollection recall_note(struct recall *recall, const char *name, Bytes content)
{
    struct memory_entry noted;

    digest_of(bytes_of(name, strlen(name)), noted.name);
    digest_of(content, noted.content);

    const struct memory_entry *earlier = index_find(&recall->by_name, noted.name);
    if (earlier != NULL)
        return text_equal(earlier->content, noted.content) ? RECALL_SAME : RECALL_DIFFERENT;

    struct memory_entry *entry = &recall->entries[recall->count++ % ENTRIES_MAX];
    index_remove(&recall->by_name, entry->name);
    *entry = noted;
    index_add(&recall->by_name, entry->name, entry);
    return RECALL_NEW;
}
