/* index.h: An index is a map from strings to objects, with logarithmic lookups for any set of keys.
 * It owns neither its keys nor its values. A zeroed index is empty. */
#pragma once
#include <stddef.h>

struct index {
    void *root;
    size_t count;
};

/* Empties the index, passing each value to `release` unless that is NULL. */
void index_clear(struct index *index, void (*release)(void *value));

/* Adds an entry. The key must not be in the index yet, and must outlive its entry. */
void index_add(struct index *index, const char *key, void *value);

/* Returns NULL if the key is absent. */
void *index_find(const struct index *index, const char *key);

/* Does nothing when the key is absent. */
void index_remove(struct index *index, const char *key);
