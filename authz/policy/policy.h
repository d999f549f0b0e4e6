/* policy.h: A policy is the configuration after it has been checked and prepared for the gate. It
 * never changes once loaded. */
#pragma once
#include "authz/policy/guard.h"
#include "base/index.h"
#include "base/string_list.h"
#include "proto/codec/digest.h"
#include "proto/error.h"

#define ROLE_OWNER "owner"
#define PROFILE_DEFAULT "default"
#define LOCAL_CONFIG_NAME "sandgate.local.yaml"
#define ENVIRONMENT_DEFAULT "default"

/* Users and the audit record see this many characters of a policy's fingerprint. */
#define FINGERPRINT_SHORT_LENGTH 16

/* These are the limits on what the broker accepts and keeps, with the defaults applied. */
struct bounds {
    uint64_t message_bytes;
    uint64_t input_bytes;
    uint64_t argument_bytes;
    uint64_t waiting_jobs;
    uint64_t waiting_bytes;
    uint64_t lease_ms;
    uint64_t reconnect_ms;
    uint64_t upload_idle_ms;
    uint64_t result_retention_ms;
    uint64_t audit_retention_ms;
    uint64_t approval_ms;
    uint64_t idle_timeout_ms;
    uint64_t keep_for_ms;
    uint64_t checkpoints;
    uint64_t upload_bytes;
    uint64_t blob_bytes;
    uint64_t image_bytes;
    uint64_t connections;
    uint64_t connection_idle_ms;
    uint64_t buffer_bytes;
    uint64_t output_bytes;
    uint64_t audit_bytes;
    uint64_t reserve_bytes;
};

struct profile {
    const char *name;
    /* A zero limit means no ceiling, except that a zero disk_mib means half of the memory limit. */
    PbLimits limits;
    /* This is the environment after any redirect from a local one has been applied. */
    const struct environment *environment;
    bool requires_sandbox;
    bool requires_gvisor;
    bool requires_checkpoints;
    bool requires_approval;
    const PbProfile *given;
    Bytes packed; /* This is the profile as rights_pack encodes it. */
    struct string_list programs;
};

struct policy {
    struct arena *arena;
    const PbConfig *config; /* Its `listen`, `authorization` and `bounds` members are never NULL. */
    char fingerprint[DIGEST_TEXT_SIZE];
    bool is_built_in;
    bool is_best_effort;
    bool requires_gvisor;
    bool checks_roles;
    bool allows_missing;
    bool fails_open;
    const struct provider *provider;
    int64_t provider_timeout_ms;
    PbListenPorts listen_ports;
    struct guard guard;
    struct environment **environments; /* The first environment is the default. */
    size_t environment_count;
    struct index roles;    /* This maps names to PbRole. */
    struct index profiles; /* This maps names to struct profile. */
    PbLanguage **languages;
    size_t language_count;
    struct bounds bounds;
    const char *image_registry; /* This is docker://HOST/REPOSITORY, or empty if there is none. */
};

/* Reports whether the `store` setting is a PostgreSQL URL. */
bool store_is_url(const char *store);

/* Returns the environment with that name, or NULL if there is none. */
const struct environment *policy_environment(const struct policy *policy, const char *name);

/* Accepts NULL. */
void policy_free(struct policy *policy);
DEFINE_RELEASE(struct policy *, policy_free)
