/* Translates what the launcher found on this host into the terms of the isolation interface. */
#include "proto/model/result.h"
#include "workers/linux/backend.h"
#include "workers/linux/diagnosis.h"
#include "workers/linux/private.h"

void linux_features_under_gvisor(struct isolation_features *features)
{
    features->forbids_deletion = features->shares_locks = features->limits_held_cpus = false;
    features->keeps_processes = true;
    features->enforced.files = "mounts";
    features->enforced.tasks = features->enforced.isolation = ISOLATION_GVISOR;
}

struct isolation_features features_of_host(const struct host_features *host)
{
    struct isolation_features features = {
        .confines = !host->is_unconfined,
        .enforces_limits = host->cgroup_version != 0,
        .shares_cpus = host->cgroup_has_cpu,
        .shares_locks = true,
        .forbids_deletion = host->landlock_abi != 0,
        .limits_held_cpus = true,
    };
    PbEnforced *enforced = &features.enforced;
    char *cgroup = host->cgroup_version == 2 ? "cgroup2" : "cgroup1";

    protobuf_c_message_init(PB_ENFORCED, enforced);
    enforced->memory = features.enforces_limits ? cgroup : "watchdog";
    enforced->tasks = features.enforces_limits ? cgroup : "rlimit";
    enforced->cpus = features.shares_cpus ? cgroup : "affinity";
    enforced->files = features.forbids_deletion ? "landlock" : "mounts";
    enforced->isolation = ISOLATION_SANDBOX;
    if (host->is_unconfined) {
        enforced->tasks = enforced->memory;
        enforced->files = enforced->isolation = ISOLATION_NONE;
    }
    if (host->is_gvisor)
        linux_features_under_gvisor(&features);
    return features;
}

void features_describe(const struct isolation *isolation, finding_fn *print)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct report *host = executors_host(linux_isolation_of(isolation)->executors);
    const struct host_features *features = &host->features;

    print("ok", "isolation", "namespaces and seccomp work");
    if (features->landlock_abi != 0)
        print("ok", "landlock", arena_format(arena, "ABI %d", features->landlock_abi));
    else
        print("note", "landlock", "not available, so mounts alone guard the file system");

    if (features->cgroup_version != 0) {
        print("ok", "limits",
              arena_format(arena, "cgroup v%d holds memory%s", features->cgroup_version,
                           features->cgroup_has_cpu ? ", tasks and cpus"
                                                    : " and tasks; affinity holds cpus"));
        return;
    }
    print("WARN", "limits",
          arena_format(arena, "no cgroup: %s", diagnosis_describe(&host->failure, arena)));
    print("", "", "Limits fall back to rlimits and a watchdog, which a configuration must allow.");
    print("", "", diagnosis_cgroup_cure());
}
