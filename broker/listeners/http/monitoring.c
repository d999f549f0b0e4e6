/* Serves the routes for health probes, for Prometheus and for the status page. */
#include "base/text.h"
#include "broker/listeners/http/routes.h"

#define TYPE_TEXT "text/plain; charset=utf-8"

#define PAGE_POLICY                                                                               \
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:;" \
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

extern const char page_html[];
extern const char page_script[];
extern const char page_style[];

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

/* Anyone may fetch these files, because they hold no data. The page gets its data by calls, with a
 * token. */
void page_serve(struct exchange *exchange)
{
    exchange_add_header(exchange, "Content-Security-Policy", PAGE_POLICY);
    if (text_ends_with(exchange->path, ".js"))
        text_reply(exchange, HTTP_OK, "text/javascript; charset=utf-8", page_script);
    else if (text_ends_with(exchange->path, ".css"))
        text_reply(exchange, HTTP_OK, "text/css; charset=utf-8", page_style);
    else
        text_reply(exchange, HTTP_OK, "text/html; charset=utf-8", page_html);
}
