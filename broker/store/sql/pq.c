#include "broker/store/sql/pq.h"

#include <dlfcn.h>

#include "base/cleanup.h"
#include "base/memory.h"

bool pq_load(struct pq *ret_pq)
{
    void *library = dlopen("libpq.so.5", RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library != NULL;

#define X(name) is_whole = is_whole && (ret_pq->name = dlsym(library, "PQ" #name)) != NULL;
    PQ_FUNCTIONS(X)
#undef X
    return is_whole;
}

static void on_notice(void *context, const char *message)
{
}

PGconn *pq_connect(const struct pq *pq, const char *url)
{
    const char *const settings[][2] = {
        {"target_session_attrs", "read-write"},
        {"connect_timeout", "2"},
        {"keepalives_idle", "2"},
        {"keepalives_interval", "1"},
        {"tcp_user_timeout", "5000"},
        {"fallback_application_name", "sandgate"},
        {"client_encoding", "UTF8"},
        {"dbname", url},
    };
    const char *names[COUNT_OF(settings) + 1] = {0};
    const char *values[COUNT_OF(settings) + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        names[i] = settings[i][0];
        values[i] = settings[i][1];
    }

    PGconn *connection = memory_require(pq->connectdbParams(names, values, true));
    pq->setNoticeProcessor(connection, on_notice, NULL);
    return connection;
}
