/* routes.h: Sends each HTTP path to its handler. Each handler answers its exchange, now or
 * later. */
#pragma once
#include "broker/listeners/http/exchange.h"

void routes_serve(struct exchange *exchange);

/* calls.c: our own calls, by their names. */
void calls_serve(struct exchange *exchange);

/* openapi.c */
void openapi_serve(struct exchange *exchange);

/* operations.c */
void health_serve(struct exchange *exchange);
void readiness_serve(struct exchange *exchange);
void metrics_serve(struct exchange *exchange);
void page_serve(struct exchange *exchange);

/* compat/fusion.c: SandboxFusion's. */
void fusion_run_code(struct exchange *exchange);
void fusion_ping(struct exchange *exchange);

/* compat/piston.c: Piston's. */
void piston_execute(struct exchange *exchange);
void piston_runtimes(struct exchange *exchange);
