#include <stdio.h>

#include "broker/store/sql/engine.h"

/* clang-format off */
#define TABLES_1(SERIAL, TEXT, BYTES) \
    "CREATE TABLE jobs (" \
    "  number " SERIAL " PRIMARY KEY, id " TEXT " NOT NULL UNIQUE, owner " TEXT " NOT NULL," \
    "  key " TEXT ", digest TEXT, state TEXT NOT NULL, attempt BIGINT NOT NULL," \
    "  worker_id " TEXT ", worker_is_embedded BIGINT NOT NULL, sandbox_id " TEXT "," \
    "  keeper " TEXT " NOT NULL, term BIGINT NOT NULL DEFAULT 0," \
    "  revision BIGINT NOT NULL DEFAULT 0, is_arriving BIGINT NOT NULL DEFAULT 0," \
    "  created_ms BIGINT NOT NULL, finished_ms BIGINT, is_spooled BIGINT NOT NULL DEFAULT 0," \
    "  output_bytes BIGINT NOT NULL DEFAULT 0, has_expired BIGINT NOT NULL DEFAULT 0," \
    "  ticket " BYTES " NOT NULL, result " BYTES ", stdout " BYTES ", stderr " BYTES "," \
    "  fetched " BYTES ", payload " BYTES ");" \
    "CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, key) WHERE key IS NOT NULL;" \
    "CREATE INDEX jobs_by_owner ON jobs (owner, number);" \
    "CREATE INDEX jobs_by_end ON jobs (finished_ms) WHERE finished_ms IS NOT NULL;" \
    "CREATE INDEX jobs_by_keeper ON jobs (keeper, number) WHERE finished_ms IS NULL;" \
    "CREATE INDEX jobs_awaiting ON jobs (number) WHERE state = 'awaiting_approval';" \
    "CREATE INDEX jobs_with_output ON jobs (owner, number, output_bytes) WHERE output_bytes > 0;" \
    "CREATE TABLE tokens (" \
    "  number " SERIAL " PRIMARY KEY, id " TEXT " NOT NULL UNIQUE, name TEXT NOT NULL," \
    "  role TEXT NOT NULL, environment TEXT NOT NULL, secret_hash TEXT NOT NULL UNIQUE," \
    "  request_hash TEXT NOT NULL, created_ms BIGINT NOT NULL, expires_ms BIGINT NOT NULL," \
    "  is_revoked BIGINT NOT NULL, revision BIGINT NOT NULL UNIQUE);" \
    "CREATE TABLE sandboxes (" \
    "  number " SERIAL " PRIMARY KEY, id " TEXT " NOT NULL UNIQUE, owner " TEXT " NOT NULL," \
    "  name " TEXT ", shelf " TEXT " NOT NULL, keeper " TEXT " NOT NULL," \
    "  is_arriving BIGINT NOT NULL DEFAULT 0, record " BYTES " NOT NULL);" \
    "CREATE INDEX sandboxes_by_owner ON sandboxes (owner, id);" \
    "CREATE TABLE uploads (" \
    "  number " SERIAL " PRIMARY KEY, owner " TEXT " NOT NULL, key " TEXT " NOT NULL," \
    "  path_digest " TEXT " NOT NULL, at_ms BIGINT NOT NULL, charge BIGINT NOT NULL," \
    "  content " BYTES ", UNIQUE (owner, key, path_digest));" \
    "CREATE INDEX uploads_by_age ON uploads (at_ms);" \
    "CREATE TABLE audit (" \
    "  number " SERIAL " PRIMARY KEY, at_ms BIGINT NOT NULL, principal TEXT NOT NULL," \
    "  role TEXT NOT NULL, method TEXT NOT NULL, job_id TEXT NOT NULL, summary TEXT NOT NULL," \
    "  outcome TEXT NOT NULL, code TEXT NOT NULL, rule TEXT NOT NULL, policy TEXT NOT NULL," \
    "  \"user\" TEXT NOT NULL, channel TEXT NOT NULL, user_role TEXT NOT NULL," \
    "  count BIGINT NOT NULL);"

/* These tables and indexes are only for several brokers. tables/shared.h says how they are used. */
#define SHARED_TABLES_1(SERIAL, TEXT) \
    "CREATE INDEX jobs_arriving ON jobs (keeper, number) WHERE is_arriving = 1;" \
    "CREATE INDEX jobs_by_worker ON jobs (worker_id) WHERE worker_id IS NOT NULL;" \
    "CREATE INDEX jobs_by_sandbox ON jobs (sandbox_id)" \
    "  WHERE sandbox_id IS NOT NULL AND finished_ms IS NULL;" \
    "CREATE INDEX sandboxes_by_name ON sandboxes (name);" \
    "CREATE INDEX sandboxes_by_shelf ON sandboxes (shelf);" \
    "CREATE INDEX sandboxes_by_keeper ON sandboxes (keeper, is_arriving);" \
    "CREATE TABLE chunks (" \
    "  job_id " TEXT " NOT NULL REFERENCES jobs (id) ON DELETE CASCADE, attempt BIGINT NOT NULL," \
    "  stream BIGINT NOT NULL, finish BIGINT NOT NULL, data BYTEA NOT NULL," \
    "  PRIMARY KEY (job_id, attempt, stream, finish));" \
    "ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;" \
    "CREATE TABLE brokers (" \
    "  id " TEXT " PRIMARY KEY, expires TIMESTAMPTZ NOT NULL, bulletin BYTEA NOT NULL);" \
    "CREATE TABLE hops (" \
    "  number " SERIAL " PRIMARY KEY, recipient " TEXT " NOT NULL," \
    "  sent TIMESTAMPTZ NOT NULL DEFAULT now(), body BYTEA NOT NULL);" \
    "CREATE INDEX hops_by_recipient ON hops (recipient, number);" \
    "CREATE TABLE workers (" \
    "  id " TEXT " PRIMARY KEY, token_id TEXT NOT NULL, epoch BIGINT NOT NULL," \
    "  seen TIMESTAMPTZ NOT NULL DEFAULT now());" \
    "CREATE TABLE claims (" \
    "  name " TEXT " PRIMARY KEY, keeper TEXT NOT NULL, expires TIMESTAMPTZ NOT NULL);"

/* tables/blobs.h says what these hold. */
#define TABLES_2(SERIAL, TEXT, BYTES) \
    "CREATE TABLE blobs (" \
    "  number " SERIAL " PRIMARY KEY, owner " TEXT " NOT NULL, digest " TEXT " NOT NULL," \
    "  size BIGINT NOT NULL, received BIGINT NOT NULL, used_ms BIGINT NOT NULL," \
    "  UNIQUE (owner, digest));" \
    "CREATE INDEX blobs_by_age ON blobs (used_ms);" \
    "CREATE TABLE blob_parts (" \
    "  blob_number BIGINT NOT NULL, start BIGINT NOT NULL, data " BYTES " NOT NULL," \
    "  PRIMARY KEY (blob_number, start));"

/* tables/images.h says what these hold. */
#define TABLES_3(TEXT, BYTES) \
    "CREATE TABLE images (" \
    "  name " TEXT " PRIMARY KEY, owner " TEXT " NOT NULL, size BIGINT NOT NULL," \
    "  manifest " TEXT " NOT NULL, record " BYTES " NOT NULL);" \
    "CREATE INDEX images_by_owner ON images (owner, name);" \
    "CREATE TABLE retired_manifests (manifest " TEXT " PRIMARY KEY, at_ms BIGINT NOT NULL);"

/* tables/urls.h says what this holds. */
#define TABLES_4(TEXT, BYTES) \
    "CREATE TABLE urls (" \
    "  digest " TEXT " PRIMARY KEY, owner " TEXT " NOT NULL, sandbox_id " TEXT " NOT NULL," \
    "  expires_ms BIGINT NOT NULL, record " BYTES " NOT NULL);" \
    "CREATE INDEX urls_by_owner ON urls (owner);"

/* tables/inbox.h says what this holds. */
#define TABLES_5(SERIAL, TEXT, BYTES) \
    "CREATE TABLE inbox (" \
    "  number " SERIAL " PRIMARY KEY, owner " TEXT " NOT NULL, queue " TEXT " NOT NULL," \
    "  key " TEXT " NOT NULL, holder " TEXT " NOT NULL, place " TEXT " NOT NULL," \
    "  added_ms BIGINT NOT NULL, lease_ends_ms BIGINT NOT NULL, is_open BIGINT NOT NULL," \
    "  record " BYTES ", UNIQUE (owner, queue, key));" \
    "CREATE INDEX inbox_open ON inbox (owner, queue, number) WHERE is_open = 1;" \
    "CREATE INDEX inbox_by_age ON inbox (added_ms);"

/* tables/job_index.h and tables/job_search.h say how these are used. Most jobs are "ok", and are
 * left out of the indexes of verdicts so that they cost no more writes. */
#define TABLES_6(TEXT, BYTES, TABLE_OPTIONS) \
    "ALTER TABLE jobs ADD verdict " TEXT ";" \
    "ALTER TABLE jobs ADD output_order " BYTES ";" \
    "ALTER TABLE jobs ADD command " BYTES ";" \
    "DROP INDEX jobs_by_owner;" \
    "CREATE INDEX jobs_by_owner ON jobs (owner, created_ms, number);" \
    "CREATE INDEX jobs_by_time ON jobs (created_ms, number);" \
    "CREATE INDEX jobs_by_state ON jobs (state, created_ms, number, owner)" \
    "  WHERE state <> 'finished';" \
    "CREATE INDEX jobs_by_verdict ON jobs (verdict, created_ms, number) WHERE verdict <> 'ok';" \
    "CREATE INDEX jobs_by_owner_verdict ON jobs (owner, verdict, created_ms, number)" \
    "  WHERE verdict <> 'ok';" \
    "CREATE TABLE job_labels (" \
    "  hash BIGINT NOT NULL, job_ms BIGINT NOT NULL, job_owner " TEXT " NOT NULL," \
    "  job_number BIGINT NOT NULL, PRIMARY KEY (hash, job_ms, job_number))" TABLE_OPTIONS ";" \
    "CREATE INDEX job_labels_by_owner ON job_labels (job_owner, hash, job_ms, job_number);" \
    "CREATE INDEX job_labels_by_job ON job_labels (job_number);" \
    "CREATE TABLE job_backfill (last_number BIGINT NOT NULL);" \
    "INSERT INTO job_backfill SELECT number FROM jobs ORDER BY number DESC LIMIT 1;" \
    "ALTER TABLE audit ADD reason TEXT NOT NULL DEFAULT '';" \
    "CREATE INDEX audit_by_job ON audit (job_id, number) WHERE job_id <> '';" \
    "CREATE INDEX audit_denials ON audit (number) WHERE outcome = 'denied';"

/* Each engine has its own way to remove a job's labels with the job. */
#define SQLITE_TABLES_6() \
    "CREATE TRIGGER job_removed AFTER DELETE ON jobs" \
    "  BEGIN DELETE FROM job_labels WHERE job_number = old.number; END;"
#define SHARED_TABLES_6() \
    "ALTER TABLE job_labels ADD FOREIGN KEY (job_number) REFERENCES jobs ON DELETE CASCADE;"
/* clang-format on */

#define POSTGRES_SERIAL "BIGINT GENERATED ALWAYS AS IDENTITY"

/* This makes text sort by its bytes, whatever the database's locale is. */
#define POSTGRES_TEXT "TEXT COLLATE \"C\""

const struct migration migrations[] = {
    {TABLES_1("INTEGER", "TEXT", "BLOB"), TABLES_1(POSTGRES_SERIAL, POSTGRES_TEXT, "BYTEA")
                                              SHARED_TABLES_1(POSTGRES_SERIAL, POSTGRES_TEXT)},
    {TABLES_2("INTEGER", "TEXT", "BLOB"), TABLES_2(POSTGRES_SERIAL, POSTGRES_TEXT, "BYTEA")},
    {TABLES_3("TEXT", "BLOB"), TABLES_3(POSTGRES_TEXT, "BYTEA")},
    {TABLES_4("TEXT", "BLOB"), TABLES_4(POSTGRES_TEXT, "BYTEA")},
    {TABLES_5("INTEGER", "TEXT", "BLOB"), TABLES_5(POSTGRES_SERIAL, POSTGRES_TEXT, "BYTEA")},
    {TABLES_6("TEXT", "BLOB", " WITHOUT ROWID") SQLITE_TABLES_6(),
     TABLES_6(POSTGRES_TEXT, "BYTEA", "") SHARED_TABLES_6()},
};

const int64_t migration_count = COUNT_OF(migrations);

int database_version_check(struct database *database, int64_t version)
{
    if (version >= 0 && version <= migration_count)
        return 0;
    snprintf(database->problem, sizeof(database->problem),
             "its format is version %lld, and this Sandgate reads up to %lld", (long long)version,
             (long long)migration_count);
    return -EIO;
}
