/* This command builds an image from a Dockerfile. */
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "clients/cli/images/folder_archive.h"
#include "clients/cli/images/making.h"
#include "clients/cli/jobs/job_options.h"
#include "proto/codec/text_file.h"
#include "proto/dockerfile/dockerfile.h"

/* The job's settings come first, so that their options fill them. */
struct build_settings {
    struct job_settings job;
    char *file;
    struct string_list build_args;
    char *target;
    bool no_cache;
    bool pull;
    bool is_quiet;
};

static const char *dockerfile_locate(const struct build_settings *settings, const char *folder,
                                     struct arena *arena)
{
    const char *usual = path_join(folder, "Dockerfile", arena);
    const char *other = path_join(folder, "Containerfile", arena);

    if (settings->file != NULL)
        return settings->file;
    return access(usual, F_OK) < 0 && access(other, F_OK) == 0 ? other : usual;
}

static int dockerfile_load(const char *path, PbBuildImageRequest *request, struct arena *arena,
                           struct error *error)
{
    Bytes text;

    if ((text_equal(path, "-")
             ? text_file_read_fd(STDIN_FILENO, path, DOCKERFILE_BYTES_MAX, arena, &text, error)
             : text_file_read(path, DOCKERFILE_BYTES_MAX, arena, &text, error)) < 0)
        return -EINVAL;
    if (!text_is_valid(text.data, text.len))
        return error_set(error, ERROR_INVALID_VALUE, path, "is not UTF-8", "Save it as UTF-8");
    request->dockerfile = (char *)text.data;
    return 0;
}

/* As in Docker, an argument with no value takes the caller's variable, if that is set. */
static void arguments_set(const struct string_list *given, PbBuildImageRequest *request,
                          struct arena *arena)
{
    for (size_t i = 0; i < given->count; i++) {
        char *value = arena_string(arena, given->items[i]);
        char *name = strsep(&value, "=");

        if (value != NULL || (value = getenv(name)) != NULL)
            message_map_put(request, "build_args", name, value, arena);
    }
}

/* A Dockerfile's own list of ignored files takes the place of the folder's. */
static int context_pack(struct invocation *invocation, const char *folder, const char *dockerfile,
                        int *ret_fd)
{
    struct arena *arena = invocation->arena;
    const char *path = arena_format(arena, "%s.dockerignore", dockerfile);
    AUTO_IGNORE_RULES struct ignore_rules rules = {0};

    if (access(path, F_OK) < 0)
        path = path_join(folder, ".dockerignore", arena);
    if (access(path, F_OK) == 0 && ignore_rules_read(path, arena, &rules, &invocation->error) < 0)
        return -EINVAL;
    return folder_archive(folder, &rules, false, ret_fd, &invocation->error);
}

static int build_run(struct invocation *invocation)
{
    const struct build_settings *settings = invocation->settings;
    struct arena *arena = invocation->arena;
    const char *folder = path_canonical(invocation->operands.items[1], arena);
    PbBuildImageRequest *request = pb_build_image_request_new(arena);
    AUTO_FD int context_fd = -1;
    PbJob *job = NULL;
    struct stat facts;

    if (folder == NULL || stat(folder, &facts) < 0 || !S_ISDIR(facts.st_mode))
        return error_set(&invocation->error, ERROR_INVALID_VALUE, invocation->operands.items[1],
                         "is not a folder",
                         "Give the folder of the files to copy, and name a Dockerfile with -f");

    const char *dockerfile = dockerfile_locate(settings, invocation->operands.items[1], arena);
    if (job_options_read_settings(invocation, &job) < 0 ||
        dockerfile_load(dockerfile, request, arena, &invocation->error) < 0 ||
        context_pack(invocation, folder, dockerfile, &context_fd) < 0)
        return -EINVAL;

    request->name = invocation->operands.items[0];
    request->context_follows = true;
    request->target = text_or_empty(settings->target);
    request->no_cache = settings->no_cache;
    request->pull = settings->pull;
    request->profile = job->profile;
    request->limits = job->limits;
    request->isolation = job->isolation;
    request->allow_hosts = job->allow_hosts;
    request->n_allow_hosts = job->n_allow_hosts;
    arguments_set(&settings->build_args, request, arena);
    return making_run(invocation,
                      &(struct making){CALL_BUILD_IMAGE, request, context_fd, !settings->is_quiet});
}

#define AT(member) offsetof(struct build_settings, member)

static const struct option build_options[] = {
    {"file", 'f', OPTION_TEXT, AT(file), "FILE", "the Dockerfile (FOLDER/Dockerfile; - is stdin)"},
    {"build-arg", 0, OPTION_LIST, AT(build_args), "NAME[=VALUE]", "set an ARG; may be repeated"},
    {"target", 0, OPTION_TEXT, AT(target), "STAGE", "the stage to build (the last)"},
    {"no-cache", 0, OPTION_FLAG, AT(no_cache), NULL, "run every step again"},
    {"pull", 0, OPTION_FLAG, AT(pull), NULL, "ask the registry again what each FROM means"},
    {"quiet", 'q', OPTION_FLAG, AT(is_quiet), NULL, "do not show the build's log"},
    {0},
};

const struct command image_build_command = {
    .name = "image build",
    .summary = "build a container image from a Dockerfile",
    .usage = "NAME FOLDER",
    .details = "Sends FOLDER, without what its .dockerignore lists, and builds the image on a "
               "worker. Each RUN\n"
               "is a sandbox, with these limits and with no network unless you allow it. NAME "
               "then means the\n"
               "new image. The log goes to standard error.\n"
               "\n"
               "Example:\n"
               "  sandgate image build --allow-host '*' --memory 2G --timeout 30m tools .\n",
    .options = {build_options, limit_options},
    .settings_size = sizeof(struct build_settings),
    .operands_min = 2,
    .operands_max = 2,
    .json_help = "print the image as JSON",
    .may_start_broker = true,
    .run = build_run,
};
