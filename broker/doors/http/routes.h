/* routes.h: which path leads where. Each handler answers its exchange, now or later. */
#pragma once
#include "broker/doors/http/exchange.h"

void routes_serve(struct exchange *exchange);

/* calls.c: our own calls, by their names. */
void calls_serve(struct exchange *exchange);

/* openapi.c */
void openapi_serve(struct exchange *exchange);

/* fusion.c: SandboxFusion's. */
void fusion_run_code(struct exchange *exchange);
void fusion_ping(struct exchange *exchange);

/* piston.c: Piston's. */
void piston_execute(struct exchange *exchange);
void piston_runtimes(struct exchange *exchange);
