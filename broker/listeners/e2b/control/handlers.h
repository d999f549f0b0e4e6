/* handlers.h: Declares the handlers of E2B's control plane, and what they share. */
#pragma once
#include "broker/listeners/e2b/core/request.h"

/* The SDKs decide from this version which of their features to use. */
#define E2B_ENVD_VERSION "0.6.4"
#define E2B_PAGE_SIZE_MAX 100

/* creation.c */
void e2b_create(struct e2b_request *request);
void e2b_fork(struct e2b_request *request);

/* life.c */
void e2b_connect(struct e2b_request *request);
void e2b_set_timeout(struct e2b_request *request);
void e2b_pause(struct e2b_request *request);
void e2b_kill(struct e2b_request *request);

/* description.c */
void e2b_describe(struct e2b_request *request);
void e2b_measure(struct e2b_request *request);

/* Describes a sandbox as a list does. */
json_t *e2b_sandbox_json(const PbSandbox *sandbox);

/* Describes request->sandbox to an SDK that will use it. The latest call must be GetAccessToken. */
json_t *e2b_connection_json(const struct e2b_request *request);

/* listing.c */
void e2b_list(struct e2b_request *request);

/* Returns the number of items that the request wants in a page. */
size_t e2b_page_size(const struct e2b_request *request);

/* network.c */
void e2b_set_network(struct e2b_request *request);

/* Translates E2B's network settings, which may be NULL. */
int e2b_network_read(const PbE2bNetwork *given, bool is_offline, PbSandboxNetwork *network,
                     struct error *error);
json_t *e2b_network_json(const struct e2b_request *request);

/* snapshots.c */
void e2b_snapshot(struct e2b_request *request);
void e2b_list_snapshots(struct e2b_request *request);
