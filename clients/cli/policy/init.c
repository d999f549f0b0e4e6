/* This command writes a first configuration. */
#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "base/path.h"
#include "base/program.h"
#include "clients/cli/policy/certificates.h"
#include "clients/command/command.h"
#include "proto/options/options.h"

#define PROBE_TIMEOUT_MS 30000

/* The first %s is the listeners' section, and the second is the section on what this host can
 * enforce. */
#define TEMPLATE                                                                              \
    "# Sandgate's configuration. After a change: sandgate policy check && sandgate reload\n"  \
    "# A sandgate.local.yaml beside this file is merged over it.\n"                           \
    "schema_version: 1\n"                                                                     \
    "\n"                                                                                      \
    "%s\n"                                                                                    \
    "\n"                                                                                      \
    "%s\n"                                                                                    \
    "\n"                                                                                      \
    "# Whoever starts the broker is the owner, and has every right. Others need a token:\n"   \
    "#   sandgate token create --name NAME --role ROLE\n"                                     \
    "authorization:\n"                                                                        \
    "  # What a role does not mention is denied.\n"                                           \
    "  missing_policy: deny\n"                                                                \
    "  roles:\n"                                                                              \
    "    agent:\n"                                                                            \
    "      sandbox: {allow: true}\n"                                                          \
    "      tools: {allow: \"*\"}\n"                                                           \
    "      profiles: {allow: [default, reviewed]}\n"                                          \
    "      quota: {running: 8, queued: 1000, per_minute: 600, sandboxes: 64}\n"               \
    "    approver:\n"                                                                         \
    "      routes: {allow: [\"approvals:decide\", \"audit:read\"]}\n"                         \
    "    guest:\n"                                                                            \
    "      sandbox: {allow: false}\n"                                                         \
    "\n"                                                                                      \
    "# What an approved job gets. A request may only tighten these limits.\n"                 \
    "profiles:\n"                                                                             \
    "  default:\n"                                                                            \
    "    # constrained: 1 GiB and 5 minutes. normal: 4 GiB and 30. extended: 8 GiB and 60.\n" \
    "    resources: {preset: normal}\n"                                                       \
    "  reviewed:\n"                                                                           \
    "    resources: {preset: extended}\n"                                                     \
    "    # Each job waits until someone else runs 'sandgate approval grant'.\n"               \
    "    safety: {require_approval: true}\n"

static const char alone[] =
    "# The broker always listens on the socket in its state folder. For callers over TCP too:\n"
    "# listen: {nng: \"tcp://127.0.0.1:7700\", grpc: \"127.0.0.1:7701\", http: \"127.0.0.1:7702\"}";

static const char in_cluster[] =
    "# Workers and callers on other hosts need a token, and --ca-file with a copy of ca.pem.\n"
    "listen: {nng: \"tls+tcp://0.0.0.0:7700\", grpc: \"0.0.0.0:7701\", http: \"0.0.0.0:7702\"}\n"
    "tls: {cert: server.pem, key: server.key}\n"
    "# For several brokers, give each these files and the same store:\n"
    "# store: postgresql://sandgate@database/sandgate";

static const char strict[] =
    "# Jobs run only where a cgroup holds their limits, as one does on this host.\n"
    "enforcement: strict";
static const char best_effort[] =
    "# This host has no cgroup for Sandgate, so a watchdog holds the limits, less exactly.\n"
    "# 'sandgate doctor' says how to get one. Then change this to strict.\n"
    "enforcement: best_effort";

struct init_settings {
    bool overwrites;
    bool is_cluster;
    struct string_list hosts;
};

static bool host_has_cgroup(void)
{
    char *argv[] = {"sandgate-worker", "--probe", NULL};
    pid_t pid = 0;

    return program_spawn(argv, NULL, 0, &pid) == 0 && program_reap(pid, PROBE_TIMEOUT_MS) == 0;
}

static int cluster_prepare(struct invocation *invocation, const char *path)
{
    struct init_settings *settings = invocation->settings;
    struct arena *arena = invocation->arena;
    const char *folder = path_folder(path_absolute(path, NULL, arena), arena);
    const char *const paths[] = {
        path, path_join(folder, "ca.pem", arena), path_join(folder, "ca.key", arena),
        path_join(folder, "server.pem", arena), path_join(folder, "server.key", arena)};
    char host_name[HOST_NAME_MAX + 1] = "";

    for (size_t i = 0; i < COUNT_OF(paths) && !settings->overwrites; i++)
        if (access(paths[i], F_OK) == 0)
            return error_set(&invocation->error, ERROR_INVALID_VALUE, paths[i], "exists already",
                             "Edit it, or add --overwrite");
    gethostname(host_name, sizeof(host_name) - 1);
    if (settings->hosts.count == 0)
        string_list_add(&settings->hosts, arena, "%s", host_name);
    string_list_add(&settings->hosts, arena, "localhost");
    if (certificates_make(folder, &settings->hosts, &invocation->error) < 0)
        return -EINVAL;
    log_line("Wrote ca.pem, server.pem and server.key in %s, for %s.", folder,
             string_list_join(&settings->hosts, ", ", arena));
    return 0;
}

static int init_run(struct invocation *invocation)
{
    const struct init_settings *settings = invocation->settings;
    const char *path = locations_config_place(&invocation->locations, invocation->arena);
    const char *text =
        arena_format(invocation->arena, TEMPLATE, settings->is_cluster ? in_cluster : alone,
                     host_has_cgroup() ? strict : best_effort);

    if (settings->hosts.count > 0 && !settings->is_cluster)
        return invocation_refuse(invocation, "--host goes only with --cluster", "Add --cluster");

    int status = folder_make_parents(AT_FDCWD, path, 0755);
    if (status == 0 && settings->is_cluster && cluster_prepare(invocation, path) < 0)
        return -EINVAL;
    if (status == 0)
        status = settings->overwrites ? file_replace(path, 0644, text, strlen(text))
                                      : file_create(AT_FDCWD, path, 0644, text, strlen(text));
    if (status == -EEXIST)
        return error_set(&invocation->error, ERROR_INVALID_VALUE, path, "exists already",
                         "Edit it, or add --overwrite");
    if (status < 0)
        return error_set_file(&invocation->error, "create", path, status);
    log_line("Wrote %s. Read it, then start a broker with 'sandgate serve'.", path);
    return EXIT_SUCCESS;
}

static const struct option init_options[] = {
    {"overwrite", 0, OPTION_FLAG, offsetof(struct init_settings, overwrites), NULL,
     "replace the files if they exist"},
    {"cluster", 0, OPTION_FLAG, offsetof(struct init_settings, is_cluster), NULL,
     "listen for other hosts, and make the certificates for that"},
    {"host", 0, OPTION_LIST, offsetof(struct init_settings, hosts), "NAME",
     "a name by which a broker will be dialled (this host's)"},
    {0},
};

const struct command init_command = {
    .name = "init",
    .summary = "write a first configuration",
    .details =
        "Writes a commented configuration that works on this host, where --config says or where\n"
        "the other commands look for it.\n",
    .options = {init_options},
    .settings_size = sizeof(struct init_settings),
    .run = init_run,
};
