/* database.h: Opens a connection to SQLite or PostgreSQL, and runs transactions on it. Its calls,
 * and those in store/tables/, block.
 *
 * Only one thread uses a database at a time: the main one during start-up, then the store's.
 * Functions return 0, -ENOENT for a missing row, or -EIO; database_problem then says why.
 * PostgreSQL gives -ENOTCONN for a failure that may pass. After that, a commit's outcome is
 * unknown. */
#pragma once
#include "authz/token_table.h"
#include "proto/error.h"
#include "proto/model/stream.h"

struct database;

/* Creates the database, or migrates an older one. `place` is SQLite's path or PostgreSQL's URL. A
 * `disposable` database is never flushed to disk. */
int database_open(const char *place, bool disposable, struct database **ret_database,
                  struct error *error);

/* Accepts NULL. */
void database_close(struct database *database);

/* Whether other brokers may be using it too. */
bool database_is_shared(const struct database *database);

const char *database_problem(const struct database *database);

/* The commit of a `durable` transaction waits until it would survive a power loss. */
int database_begin(struct database *database, bool durable);
int database_commit(struct database *database);
void database_rollback(struct database *database);
