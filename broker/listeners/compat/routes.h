/* routes.h: Declares the HTTP routes that let clients of SandboxFusion and Piston use Sandgate. */
#pragma once
#include "broker/listeners/exchange/exchange.h"

/* fusion.c */
void fusion_run_code(struct exchange *exchange);
void fusion_ping(struct exchange *exchange);

/* piston.c. The exchange's `route_state` must point to a `struct versions *`. */
void piston_execute(struct exchange *exchange);
void piston_runtimes(struct exchange *exchange);
