#include <sqlite3.h>
#include <stdio.h>

#include "base/text.h"
#include "broker/store/sql/engine.h"
#include "broker/store/sql/flusher.h"

#define BUSY_TIMEOUT_MS 5000

/* This spells "SGat". It marks the file as ours, so that another program's database is never
 * used. */
#define APPLICATION_ID 0x53476174

struct sqlite {
    struct database database;
    sqlite3 *connection;
    sqlite3_stmt *prepared[STATEMENTS_MAX];
    bool is_disposable;
    bool is_flushing;
    /* Flushes the commits that do not wait for the disk. NULL if the database is disposable. */
    struct flusher *flusher;
};

static struct sqlite *sqlite_of(struct database *database)
{
    return (struct sqlite *)database;
}

static int problem_note(struct sqlite *sqlite)
{
    text_copy(sqlite->database.problem, sizeof(sqlite->database.problem),
              sqlite3_errmsg(sqlite->connection));
    return -EIO;
}

static sqlite3_stmt *statement_bind(struct sqlite *sqlite, const struct query *query)
{
    sqlite3_stmt **statement = &sqlite->prepared[query->slot];

    if (*statement == NULL)
        sqlite3_prepare_v3(sqlite->connection, query->sql, -1, SQLITE_PREPARE_PERSISTENT, statement,
                           NULL);
    for (int i = 0; *statement != NULL && i < query->parameter_count; i++) {
        const struct parameter *value = &query->parameters[i];

        if (value->kind == PARAMETER_INTEGER)
            sqlite3_bind_int64(*statement, i + 1, value->integer);
        else if (value->kind == PARAMETER_TEXT)
            sqlite3_bind_text(*statement, i + 1, (const char *)value->bytes.data,
                              (int)value->bytes.len, SQLITE_STATIC);
        else
            sqlite3_bind_blob64(*statement, i + 1, value->bytes.data, value->bytes.len,
                                SQLITE_STATIC);
    }
    return *statement;
}

static int step(struct query *query)
{
    struct sqlite *sqlite = sqlite_of(query->database);

    if (query->cursor == NULL)
        query->cursor = statement_bind(sqlite, query);

    int outcome = query->cursor != NULL ? sqlite3_step(query->cursor) : SQLITE_ERROR;
    return outcome == SQLITE_ROW || outcome == SQLITE_DONE ? outcome == SQLITE_ROW
                                                           : problem_note(sqlite);
}

static void finish(struct query *query)
{
    sqlite3_reset(query->cursor);
}

static Bytes bytes_read(const struct query *query, int column, bool is_text)
{
    const void *data = is_text ? sqlite3_column_text(query->cursor, column)
                               : sqlite3_column_blob(query->cursor, column);

    return bytes_of(data, (size_t)sqlite3_column_bytes(query->cursor, column));
}

static int64_t integer_read(const struct query *query, int column)
{
    return sqlite3_column_int64(query->cursor, column);
}

static size_t changes_count(const struct query *query)
{
    return (size_t)sqlite3_changes(sqlite_of(query->database)->connection);
}

static int script_run(struct sqlite *sqlite, const char *sql)
{
    return sqlite3_exec(sqlite->connection, sql, NULL, NULL, NULL) == SQLITE_OK
               ? 0
               : problem_note(sqlite);
}

static int statement_run(struct database *database, const char *sql)
{
    AUTO_QUERY struct query query = query_start(database, sql);

    return query_step(&query) < 0 ? -EIO : 0;
}

static int begin(struct database *database, bool durable)
{
    struct sqlite *sqlite = sqlite_of(database);

    if (!sqlite->is_disposable && durable != sqlite->is_flushing) {
        /* A pragma takes effect when it is prepared, so this one cannot be a cached statement. */
        if (script_run(sqlite,
                       durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL") < 0)
            return -EIO;
        sqlite->is_flushing = durable;
    }
    return statement_run(database, "BEGIN");
}

/* Deleted rows are overwritten with zeros, but the log still holds their earlier pages. This does
 * not wait for another program that is reading the store, such as a backup. */
static void log_truncate(sqlite3 *connection)
{
    sqlite3_busy_timeout(connection, 0);
    sqlite3_wal_checkpoint_v2(connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(connection, BUSY_TIMEOUT_MS);
}

static int commit(struct database *database)
{
    struct sqlite *sqlite = sqlite_of(database);
    bool has_written = sqlite3_txn_state(sqlite->connection, NULL) == SQLITE_TXN_WRITE;
    int status = statement_run(database, "COMMIT");

    if (status == 0 && has_written && !sqlite->is_flushing)
        flusher_note_write(sqlite->flusher);
    if (status == 0 && TAKE(database->has_removed_files, false))
        log_truncate(sqlite->connection);
    return status;
}

static void rollback(struct database *database)
{
    sqlite3 *connection = sqlite_of(database)->connection;

    /* SQLite has often rolled back by itself already. The rollback must not replace the first error
     * message. */
    if (!sqlite3_get_autocommit(connection))
        sqlite3_exec(connection, "ROLLBACK", NULL, NULL, NULL);
}

static void sqlite_close(struct database *database)
{
    struct sqlite *sqlite = sqlite_of(database);

    flusher_free(sqlite->flusher);
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        sqlite3_finalize(sqlite->prepared[i]);
    sqlite3_close(sqlite->connection);
    free(sqlite);
}

static int version_read(struct database *database, int64_t *ret_version)
{
    AUTO_QUERY struct query query = query_start(
        database, "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
                  " FROM pragma_user_version, pragma_application_id");

    if (query_fetch(&query) < 0)
        return -EIO;
    *ret_version = query_integer(&query);

    bool is_ours = query_integer(&query) == APPLICATION_ID;
    bool is_empty = query_integer(&query) == 0;
    if (is_ours || (is_empty && *ret_version == 0))
        return database_version_check(database, *ret_version);
    snprintf(database->problem, sizeof(database->problem), "it is not a Sandgate store");
    return -EIO;
}

static int schema_migrate(struct sqlite *sqlite, int64_t version)
{
    int status = 0;

    for (; status == 0 && version < migration_count; version++) {
        AUTO_FREE char *script =
            string_format("BEGIN; %s PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                          migrations[version].sqlite, APPLICATION_ID, (int)version + 1);
        status = script_run(sqlite, script);
    }
    return status;
}

/* A commit is safe once the write-ahead log is on the disk. SQLite takes no locks on that file, and
 * makes it at the first read. */
static int flusher_start(struct sqlite *sqlite)
{
    int status = script_run(sqlite, "SELECT count(*) FROM sqlite_master");
    if (status < 0)
        return status;

    status = flusher_new(sqlite3_filename_wal(sqlite3_db_filename(sqlite->connection, "main")),
                         &sqlite->flusher);
    if (status < 0)
        snprintf(sqlite->database.problem, sizeof(sqlite->database.problem),
                 "its write-ahead log cannot be opened (%s)", strerror(-status));
    return status < 0 ? -EIO : 0;
}

int sqlite_open(const char *path, bool disposable, struct database **ret_database)
{
    static const struct engine engine = {false,        sqlite_close, begin,  commit,
                                         rollback,     step,         finish, bytes_read,
                                         integer_read, changes_count};
    struct sqlite *sqlite = memory_new(sizeof(*sqlite));
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int64_t version = 0;

    sqlite->database.engine = &engine;
    sqlite->is_disposable = disposable;
    *ret_database = &sqlite->database;
    if (sqlite3_open_v2(path, &sqlite->connection, flags, NULL) != SQLITE_OK)
        return problem_note(sqlite);
    sqlite3_busy_timeout(sqlite->connection, BUSY_TIMEOUT_MS);

    /* The version is read before anything is written, so that a file that is not ours is left
     * untouched. */
    int status = version_read(&sqlite->database, &version);
    if (status == 0)
        status = script_run(sqlite, disposable ? "PRAGMA synchronous = OFF"
                                               : "PRAGMA synchronous = NORMAL");
    if (status == 0)
        status = script_run(sqlite, "PRAGMA journal_mode = WAL;"
                                    "PRAGMA secure_delete = ON;"
                                    "PRAGMA journal_size_limit = 33554432;"
                                    "PRAGMA wal_autocheckpoint = 4000");
    if (status == 0)
        status = schema_migrate(sqlite, version);
    return status < 0 || disposable ? status : flusher_start(sqlite);
}
