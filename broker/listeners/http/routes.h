/* routes.h: Sends each HTTP path to its handler. Each handler answers its exchange, now or
 * later. */
#pragma once
#include "broker/listeners/exchange/exchange.h"

/* What the routes keep from one request to the next. */
struct route_caches {
    struct versions *versions;
    char *openapi; /* NULL until it is first asked for. */
};

void routes_serve(struct exchange *exchange, struct route_caches *caches);

/* calls.c serves Sandgate's own calls. */
void calls_serve(struct exchange *exchange);

/* openapi.c */
void openapi_serve(struct exchange *exchange);

/* monitoring.c */
void health_serve(struct exchange *exchange);
void readiness_serve(struct exchange *exchange);
void metrics_serve(struct exchange *exchange);
