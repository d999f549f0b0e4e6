/* nng.h: the NNG adapter onto the method table: an Envelope in, a Reply out. */
#pragma once
#include "broker/broker.h"
#include "proto/link/server.h"

struct nng_door;

int nng_door_new(struct broker *broker, struct nng_door **ret_door, struct error *error);

/* Accepts NULL. */
void nng_door_free(struct nng_door *door);

int nng_door_listen(struct nng_door *door, const char *url, const struct link_identity *identity,
                    struct error *error);
