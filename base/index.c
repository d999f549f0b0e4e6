#include "base/index.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct pair {
    const char *key;
    void *value;
};

static int pair_compare(const void *left, const void *right)
{
    return strcmp(((const struct pair *)left)->key, ((const struct pair *)right)->key);
}

static struct pair *pair_find(const struct index *index, const char *key)
{
    struct pair wanted = {.key = key};
    struct pair **found = tfind(&wanted, &index->root, pair_compare);

    return found != NULL ? *found : NULL;
}

static void pair_remove(struct index *index, struct pair *pair)
{
    tdelete(pair, &index->root, pair_compare);
    free(pair);
    index->count--;
}

void index_clear(struct index *index, void (*release)(void *value))
{
    while (index->root != NULL) {
        struct pair *pair = *(struct pair **)index->root;
        void *value = pair->value;

        pair_remove(index, pair);
        if (release != NULL)
            release(value);
    }
}

void index_add(struct index *index, const char *key, void *value)
{
    struct pair *pair = memory_new(sizeof(*pair));

    *pair = (struct pair){.key = key, .value = value};
    struct pair **stored = memory_require(tsearch(pair, &index->root, pair_compare));
    assert(*stored == pair);
    index->count++;
}

void *index_find(const struct index *index, const char *key)
{
    struct pair *pair = pair_find(index, key);

    return pair != NULL ? pair->value : NULL;
}

void index_remove(struct index *index, const char *key)
{
    struct pair *pair = pair_find(index, key);

    if (pair != NULL)
        pair_remove(index, pair);
}
