/* Serves the routes for health probes and for Prometheus. */
#include "base/text.h"
#include "broker/listeners/http/routes.h"

#define TYPE_TEXT "text/plain; charset=utf-8"

static void text_reply(struct exchange *exchange, int status, const char *type, const char *text)
{
    exchange_reply(exchange, status, type, bytes_of(text, strlen(text)));
}

void health_serve(struct exchange *exchange)
{
    text_reply(exchange, HTTP_OK, TYPE_TEXT, "ok\n");
}

void readiness_serve(struct exchange *exchange)
{
    bool is_ready = broker_is_ready(exchange->broker);

    text_reply(exchange, is_ready ? HTTP_OK : HTTP_SERVUNAVAIL, TYPE_TEXT,
               is_ready ? "ok\n" : "not ready\n");
}

static void on_metrics(void *exchange, const void *response, const struct error *error)
{
    if (error != NULL)
        exchange_refuse(exchange, error);
    else
        text_reply(exchange, HTTP_OK, "text/plain; version=0.0.4",
                   ((const PbMetrics *)response)->text);
}

void metrics_serve(struct exchange *exchange)
{
    exchange_call(exchange, (struct origin){.answer = on_metrics, .context = exchange},
                  call_type_of(CALL_GET_METRICS)->name, bytes_of("", 0));
}
