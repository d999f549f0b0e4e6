/* engine.h: An engine implements the operations that differ between SQLite and PostgreSQL. */
#pragma once
#include "broker/store/sql/query.h"

/* A test checks that all the broker's statements fit. */
#define STATEMENTS_MAX 256

/* Each engine's own structure starts with this. */
struct database {
    const struct engine *engine;
    const char *statements[STATEMENTS_MAX];
    char problem[256];
    bool has_removed_files; /* The transaction deletes a released sandbox's uploads. */
};

struct engine {
    bool is_shared;
    void (*close)(struct database *database);
    int (*begin)(struct database *database, bool durable);
    int (*commit)(struct database *database);
    void (*rollback)(struct database *database);
    int (*step)(struct query *query);
    void (*finish)(struct query *query);
    /* Text is followed by a NUL. */
    Bytes (*bytes)(const struct query *query, int column, bool is_text);
    int64_t (*integer)(const struct query *query, int column);
    size_t (*changes)(const struct query *query);
};

/* Each of these gives a database even when it fails, so that the caller can read its `problem`. */
int sqlite_open(const char *path, bool disposable, struct database **ret_database);
int postgres_open(const char *url, struct database **ret_database);

/* Entry N takes a store from version N to N + 1. Once released, an entry never changes. */
struct migration {
    const char *sqlite;
    const char *postgres;
};
extern const struct migration migrations[];
extern const int64_t migration_count;

/* Refuses a format that is newer than ours. */
int database_version_check(struct database *database, int64_t version);
