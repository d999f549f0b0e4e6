/* pq.h: Loads libpq when it is first needed. Most brokers never use it, and loading it with its
 * dependencies takes as long as several jobs. */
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

/* Connects to the URL's writable server. The caller checks the connection's status. Unless the URL
 * says otherwise, a server that has vanished is detected within seconds. */
PGconn *pq_connect(const struct pq *pq, const char *url);
