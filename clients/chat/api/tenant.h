/* tenant.h: A tenant is one vendor with its configuration, and with what the vendor has told us. */
#pragma once
#include "base/string_list.h"
#include "proto/error.h"
#include "proto/web/http.h"

#define VENDOR_ID_SIZE 128

/* Each adapter uses only the members that it needs. */
struct tenant {
    const struct vendor *vendor;
    struct api_client *api_client;

    bool has_webhook;
    bool has_connection;
    const char *app_id;
    const char *webhook_secret;
    const char *api_secret;
    const char *connection_secret;
    const char *api_url;
    const char *hooks_url;
    const char *files_url;

    /* The adapter's `sign_in` fills these in. */
    bool is_signed_in;
    char bot_id[VENDOR_ID_SIZE];
    char team_id[VENDOR_ID_SIZE];
    char enterprise_id[VENDOR_ID_SIZE];

    /* A vendor may say how its connection is to be kept. Zero means that it has not. */
    int64_t ping_interval_ms;
    int64_t reconnect_jitter_ms;
    int64_t reconnect_interval_ms;
    int32_t service_id;
    struct fragments *fragments;
};

/* This is where an adapter reads its settings. */
struct tenant_setup {
    struct arena *arena;
    const char *config_folder;
    /* This is set only while the settings are checked, which may be on a host that lacks the
     * secrets. A secret's file that cannot be read is then noted here, and is not an error. */
    struct string_list *warnings;
};

/* Reads a secret file. `key` is the setting's path below `chat`. */
int tenant_secret_read(const struct tenant_setup *setup, const char *key, const char *path,
                       const char **ret_secret, struct error *error);

/* Returns the configured base URL without a final slash, or else the usual one. */
const char *tenant_url(const struct tenant_setup *setup, const char *given, const char *usual);
