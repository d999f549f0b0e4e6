/* locations.h: Finds a command's configuration, state folder, broker and token. Each comes from an
 * option, else from a SANDGATE_ variable, else from the XDG default. The current folder is never
 * searched. */
#pragma once
#include "proto/options/options.h"

/* These are the values of the command-line options. Each is NULL if its option was not given. */
struct locations {
    char *config;
    char *state;
    char *broker;
    char *token_file;
    char *ca_file;
};

/* This table fills a struct locations. */
extern const struct option location_options[];

/* Returns the configuration file's path, or NULL if none was named and the default file does not
 * exist. */
char *locations_config(const struct locations *locations, struct arena *arena);

/* Returns the configuration file's path, whether or not the file exists. */
char *locations_config_place(const struct locations *locations, struct arena *arena);

/* Returns the state folder's absolute path. The folder may not exist yet. */
char *locations_state(const struct locations *locations, struct arena *arena);

/* Returns ~/.cache/sandgate, or the place that XDG_CACHE_HOME gives it. */
char *locations_user_cache(struct arena *arena);

/* Makes a state folder if it is missing. Other users may traverse it to reach the socket, but
 * cannot list it. */
int locations_state_make(const char *path);

/* Returns the broker's address if an option or a variable names one, and NULL otherwise. */
char *locations_named_broker(const struct locations *locations);

/* Returns the CA file for checking the broker's certificate, or NULL to use the host's
 * authorities. */
char *locations_ca_file(const struct locations *locations);

/* Returns the address of the socket in a state folder. */
char *locations_socket(const char *state, struct arena *arena);

/* Reads the caller's token. The result is NULL if there is none. */
int locations_token(const struct locations *locations, struct arena *arena, char **ret_token,
                    struct error *error);
