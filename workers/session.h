/* session.h: Keeps the worker registered with its broker, receives its orders and sends its
 * heartbeats. */
#pragma once
#include "workers/worker.h"

/* Starts to register. */
struct session *session_new(struct worker *worker);

/* Accepts NULL. */
void session_free(struct session *session);

/* Registers again. Call it after any failure that may have swallowed orders. */
void session_restart(struct session *session);

/* Whether nothing is gained by waiting for the broker: it has our latest word, or is away. */
bool session_is_settled(const struct session *session);

/* Carries out orders, or keeps them until those numbered before them have come. */
void session_obey(struct session *session, const PbOrders *orders);

/* Sends the next heartbeat early, because a job has yielded its slot or a warning has changed. */
void session_send_heartbeat(struct session *session);

/* The job has been ended with no result, on the broker's word or for its silence. */
void session_note_dropped(struct session *session, const PbHold *hold);
