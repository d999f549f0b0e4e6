/* client.h: what is behind libsandgate's opaque client. */
#pragma once
#include "clients/core/connection.h"
#include "clients/sandgate.h"

struct sandgate {
    struct locations locations;
    char *token;
    struct connection *connection; /* NULL until the first call. */
    struct error error;
};

int client_connect(struct sandgate *client);

/* The errno that stands for the client's latest error, negated. */
int client_failure(const struct sandgate *client);
