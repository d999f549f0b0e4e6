/* vacancies.h: Watches a state folder for sandbox stores that no worker has locked. */
#pragma once

#include "base/arena.h"
#include "base/loop.h"
#include "proto/schema.h"

struct vacancies;

/* The path must outlive it. */
struct vacancies *vacancies_new(struct event_base *loop, const char *state_path,
                                void (*on_changed)(void *context), void *context);

/* Accepts NULL. */
void vacancies_free(struct vacancies *vacancies);

/* Fills `vacant_ids` and `vacant_local_id` with the stores that are vacant now. */
void vacancies_describe(struct vacancies *vacancies, PbShelf *sandbox_store, struct arena *arena);
