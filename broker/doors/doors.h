/* doors.h: the ways in to a broker. Each is a thin adapter on call.h, and decides nothing. */
#pragma once
#include "broker/broker.h"

struct doors;

/* Listens on the state folder's socket, and wherever the policy says. Even on failure, the caller
 * frees the doors. */
int doors_open(struct broker *broker, struct doors **ret_doors, struct error *error);

/* The broker's calls must have been dropped. Accepts NULL. */
void doors_free(struct doors *doors);

/* The network listeners, as words to follow a first address: ", gRPC on …"; "" if there are none.
 */
const char *doors_describe(const struct doors *doors);

/* The broker is about to stop. Callers who can be told so go elsewhere with their next calls. */
void doors_drain(struct doors *doors);

/* Ends the event loop, after a moment for answers that are on their way out. */
void doors_leave_loop(struct doors *doors);
