/* locations.h: Finds a command's configuration, state folder, broker and token. Each comes from an
 * option, else from a SANDGATE_ variable, else from the XDG default. The current folder is never
 * searched. */
#pragma once
#include "proto/options/options.h"

/* What the options said; NULL where they were silent. */
struct locations {
    char *config;
    char *state;
    char *broker;
    char *token_file;
    char *ca_file;
};

/* Fills a struct locations. */
extern const struct option location_options[];

/* NULL if none was named and the default file does not exist. */
char *locations_config(const struct locations *locations, struct arena *arena);

/* The same, whether or not it exists. */
char *locations_config_place(const struct locations *locations, struct arena *arena);

/* An absolute path. The folder may not exist yet. */
char *locations_state(const struct locations *locations, struct arena *arena);

/* Makes a state folder if it is missing. Others may pass through it to the socket, and see
 * nothing. */
int locations_state_make(const char *path);

/* The broker that was named, or NULL. */
char *locations_named_broker(const struct locations *locations);

/* The authorities to trust for a broker's certificate, or NULL for the host's. */
char *locations_ca_file(const struct locations *locations);

/* The address at which a broker serves a state folder. */
char *locations_socket(const char *state, struct arena *arena);

/* Gives NULL if there is none. */
int locations_token(const struct locations *locations, struct arena *arena, char **ret_token,
                    struct error *error);
