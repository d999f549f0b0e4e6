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

static void settings_apply(PbJob *job, const PbJob *source, const PbForkSettings *given,
                           struct arena *arena)
{
    job->env = (PbJobEnvEntry **)given->env;
    job->n_env = given->n_env;
    job_inherit_variables(job, source, arena);
    if (given->network == NULL)
        return;
    job->offline = given->network->offline;
    job->only_hosts = given->network->only_hosts;
    job->n_only_hosts = given->network->n_only_hosts;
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
    record->is_template = given->is_template;
    settings_apply(record->settings, source->settings, given, arena);
}
