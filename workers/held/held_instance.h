/* held_instance.h: Starts a held sandbox in the isolation back end, together with its proxy. */
#pragma once
#include "proto/codec/digest.h"
#include "workers/held/sandbox_store.h"

/* Everything that an instance is started with. Jobs that ask for the same can share it. */
struct held_instance_parameters {
    PbLayout *layout;
    PbLimits *limits;
    PbNetwork *network; /* May be NULL. */
    struct disk_parameters disk;
    struct isolation *isolation;
    char rights_digest[DIGEST_TEXT_SIZE]; /* As in struct instance_settings. */
};

struct held_instance {
    const struct held_backend *backend;
    struct instance *instance;
    struct proxy *proxy; /* NULL if the sandbox has no network. */
    struct arena *arena;
    Bytes parameters[3];
    struct string_list sessions; /* Those that have had a command since it started. */
    const struct isolation *isolation;
    const char *rights_digest;
};

/* `changed` is activated whenever the instance's state changes. */
int held_instance_new(struct proxies *proxies, const char *folder,
                      const struct held_instance_parameters *parameters, struct event *changed,
                      struct held_instance **ret_held, struct error *error);

/* Ends any processes that are left, and drops their runs. Accepts NULL. */
void held_instance_free(struct held_instance *held);

bool held_instance_has_parameters(const struct held_instance *held,
                                  const struct held_instance_parameters *parameters);
