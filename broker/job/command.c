#include "broker/job/command.h"

#include "proto/model/stream.h"

static void names_copy(PbJob *command, const PbJob *job, struct arena *arena)
{
    for (size_t i = 0; i < job->n_env; i++) {
        PbJobEnvEntry *variable = arena_copy(arena, job->env[i], sizeof(*variable));

        variable->value = "";
        ARENA_APPEND(arena, command->env, command->n_env, variable);
    }
    for (size_t i = 0; i < job->n_files; i++) {
        PbFile *file = pb_file_new(arena);

        file->path = job->files[i]->path;
        ARENA_APPEND(arena, command->files, command->n_files, file);
    }
}

Bytes command_pack(const PbJob *job, const PbLimits *granted, struct arena *arena)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    PbJob *command = pb_job_new(scratch);

    command->argv = job->argv;
    command->n_argv = job->n_argv;
    command->shell = job->shell;
    command->language = job->language;
    command->code = job->code;
    command->code_bytes = job->code_bytes;
    command->code_name = job->code_name;
    command->args = job->args;
    command->n_args = job->n_args;
    command->test_code = job->test_code;
    command->cwd = job->cwd;
    command->sandbox = job->sandbox;
    command->session = job->session;
    command->image = job->image;
    command->image_command = job->image_command;
    command->user = job->user;
    command->limits = (PbLimits *)granted;
    names_copy(command, job, scratch);
    return message_size(command) <= CHUNK_BYTES_MAX ? message_pack(arena, command)
                                                    : bytes_of(NULL, 0);
}
