/* versions.h: Finds the versions of the workers' languages, which Piston's routes list and select
 * by. */
#pragma once
#include "broker/listeners/exchange/exchange.h"
#include "proto/error.h"

#define VERSION_TEXT_SIZE 40

struct versions *versions_new(void);
void versions_free(struct versions *versions);

/* Returns MAJOR.MINOR.PATCH, or "" if the workers lack the language, or NULL if it is not known
 * yet. */
const char *versions_find(struct exchange *exchange, const char *language);

/* Runs a job, as the exchange's caller, that asks the language for its version. If `error` is NULL,
 * versions_find now has the answer. */
void versions_probe(struct exchange *exchange, const char *language,
                    void (*on_done)(void *context, const struct error *error), void *context);

/* Takes the usual selectors: "*", "3", "3.11.x", "3.11.2", "^3.8", "~3.11.1" and ">=3.8". */
bool version_matches(const char *version, const char *selector);
