/* pq.h: Loads libpq at its first use. With all that it links, it takes longer to load than several
 * jobs take to run, and most brokers never need it. */
#pragma once
#include <libpq-fe.h>
#include <stdbool.h>

/* clang-format off */
#define PQ_FUNCTIONS(X) \
    X(connectdbParams) X(status) X(finish) X(errorMessage) X(exec) X(prepare) X(execPrepared) \
    X(resultStatus) X(resultErrorField) X(clear) X(ntuples) X(getvalue) X(getlength) X(getisnull) \
    X(cmdTuples) X(socket) X(consumeInput) X(notifies) X(freemem) X(backendPID) \
    X(setNoticeProcessor) X(conninfoParse) X(conninfoFree)
/* clang-format on */

struct pq {
#define X(name) __typeof__(PQ##name) *(name);
    PQ_FUNCTIONS(X)
#undef X
};

/* Returns false if it is not installed. It is never unloaded. */
bool pq_load(struct pq *ret_pq);

/* A connection to the URL's writable server, which may have failed. It gives up within seconds on a
 * server that has vanished, unless the URL says otherwise. */
PGconn *pq_connect(const struct pq *pq, const char *url);
