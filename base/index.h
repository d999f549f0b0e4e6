/* index.h: An index finds objects by a string, in logarithmic time whatever the strings are. An
 * index owns neither keys nor values. A zeroed one is empty. */
#pragma once
#include <stddef.h>

struct index {
    void *root;
    size_t count;
};

/* Empties the index, passing each value to `release` unless that is NULL. */
void index_clear(struct index *index, void (*release)(void *value));

/* The key must be new, and must outlive its entry. */
void index_add(struct index *index, const char *key, void *value);

/* NULL when the key is absent. */
void *index_find(const struct index *index, const char *key);

/* Does nothing when the key is absent. */
void index_remove(struct index *index, const char *key);
