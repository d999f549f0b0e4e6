/* client.h: Defines the members of libsandgate's opaque client. */
#pragma once
#include "clients/core/connection.h"
#include "clients/sandgate.h"

struct sandgate {
    struct locations locations;
    char *token;
    struct connection *connection; /* This is NULL until the first call. */
    struct error error;
};

int client_connect(struct sandgate *client);

/* Puts the client's latest error in the user's language, and returns a negative errno for it. */
int client_failure(struct sandgate *client);
