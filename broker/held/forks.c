#include "broker/held/forks.h"

#include "proto/message.h"
#include "proto/model/job.h"

static void processes_inherit(PbSandboxRecord *record, const PbSandboxRecord *source)
{
    record->process_generation = source->process_generation;
    if (!source->keeps_processes)
        return;
    record->keeps_processes = true;
    record->process_owners = source->process_owners;
    record->n_process_owners = source->n_process_owners;
    record->has_unlisted_owners = source->has_unlisted_owners;
}

void fork_settings_copy(PbJob *job, const PbForkSettings *given)
{
    const PbSandboxNetwork *network = given->network;

    job->env = (PbJobEnvEntry **)given->env;
    job->n_env = given->n_env;
    job->offline = network != NULL && network->offline;
    job->only_hosts = network != NULL ? network->only_hosts : NULL;
    job->n_only_hosts = network != NULL ? network->n_only_hosts : 0;
}

void fork_inherit(PbSandboxRecord *record, const PbSandboxRecord *source,
                  const PbForkSettings *given, struct arena *arena)
{
    record->settings = message_copy(arena, source->settings);
    record->sandbox_store_id = source->sandbox_store_id;
    record->is_fork = true;
    processes_inherit(record, source);
    if (given == NULL) {
        record->labels = source->labels;
        record->n_labels = source->n_labels;
        record->expires_ms = source->expires_ms;
        record->at_expiry = source->at_expiry;
        return;
    }
    record->labels = (PbSandboxRecordLabelsEntry **)given->labels;
    record->n_labels = given->n_labels;
    record->at_expiry = given->at_expiry;
    fork_settings_copy(record->settings, given);
    job_inherit_variables(record->settings, source->settings, arena);
}
