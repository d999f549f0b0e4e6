/* job_index.h: Keeps the table by which jobs are found by their labels. A label is stored as a
 * hash, because it may be too long for an index. The id that a caller gives its job is stored as
 * one more label. Calls block, as database.h describes. */
#pragma once
#include "broker/store/sql/engine.h"

/* These never return 0. */
int64_t job_label_hash(const char *name, const char *value);
int64_t job_id_hash(const char *callers_id);

/* Adds the labels of a job that has been inserted. It may be repeated. */
int database_job_index(struct database *database, const char *id, const PbJobMetadata *metadata);

/* The jobs from before version 6 of the store have their verdicts and labels only in packed form.
 * This indexes the newest `count_max` of those that are left. */
int database_jobs_backfill(struct database *database, size_t count_max, bool *ret_is_done);

int database_jobs_backfill_check(struct database *database, bool *ret_is_due);
