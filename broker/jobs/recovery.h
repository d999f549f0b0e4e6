/* recovery.h: Loads the jobs that an earlier broker left unfinished, and carries on with them. */
#pragma once
#include "broker/broker.h"

/* Before the store's thread starts. */
int recovery_load(struct broker *broker, struct database *database);

/* After it has: each job passes the gate again, then waits for a slot or for its worker. */
void recovery_resume(struct broker *broker);
