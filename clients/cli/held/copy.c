/* This command copies files into and out of a held sandbox. It submits a job that runs no
 * program. */
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "clients/cli/jobs/files_in.h"
#include "clients/cli/jobs/files_out.h"
#include "clients/cli/jobs/viewer.h"
#include "proto/model/job.h"
#include "proto/model/result.h"

/* Reports whether an operand has the form KEY:PATH. As with scp, a slash before the colon makes it
 * a local path. */
static bool operand_is_remote(const char *operand)
{
    return operand[strcspn(operand, ":")] == ':' && operand[0] != '/' && operand[0] != ':' &&
           !text_starts_with(operand, "./") && !text_starts_with(operand, "../");
}

static bool path_names_folder(const char *path)
{
    return text_is_empty(path) || text_ends_with(path, "/") || text_equal(path, ".") ||
           text_equal(path, "/sandbox");
}

/* Renames the fetched files to their local names. Returns the folder that the new names are
 * relative to. */
static const char *fetched_rename(const PbResult *result, const char *path, const char *local,
                                  struct arena *arena)
{
    struct stat facts;
    bool is_inside =
        text_ends_with(local, "/") || (stat(local, &facts) == 0 && S_ISDIR(facts.st_mode));
    const char *name = path_last_part(is_inside ? path : local, arena);

    for (size_t i = 0; i < result->n_files; i++) {
        PbFile *file = result->files[i];
        const char *old_path = file_path(file, arena);

        if (text_starts_with(old_path, path) && file->error_number == 0)
            file_set_path(file,
                          arena_format(arena, "%s%s%s", name, text_ends_with(path, "/") ? "/" : "",
                                       old_path + strlen(path)),
                          arena);
    }
    return is_inside ? local : path_folder(path_absolute(local, NULL, arena), arena);
}

static int copy_run(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    char **operands = invocation->operands.items;
    bool goes_in = operand_is_remote(operands[1]);
    const char *local = operands[!goes_in];
    char *key = arena_string(arena, operands[goes_in]);
    PbJob *job = pb_job_new(arena);
    struct submission submission;
    AUTO_VIEWER struct viewer viewer = {invocation, &submission, .tracking = TRACK_TO_END,
                                        .shows_progress = isatty(STDERR_FILENO)};

    if (goes_in == operand_is_remote(operands[0]))
        return invocation_refuse(
            invocation, "Exactly one of the two must be in a sandbox",
            "Write that one as KEY:PATH, and start a local path that has a colon with ./");

    char *path = strchr(key, ':');
    *path++ = '\0';
    job->sandbox = key;
    if (submission_init(&submission, job, arena, &invocation->error) < 0)
        return -EINVAL;

    if (goes_in && path_names_folder(path))
        path = path_join(text_is_empty(path) ? "." : path, path_last_part(local, arena), arena);
    if (goes_in && files_in_add_at(&submission, local, path, &invocation->error) < 0)
        return -EINVAL;
    if (!goes_in)
        job_add_fetch(job, text_is_empty(path) ? "." : path, arena);

    int status = viewer_run(&viewer);
    bool has_fetched = !goes_in && viewer.result != NULL;
    int exit_code = viewer_conclude(
        &viewer, status,
        has_fetched ? fetched_rename(viewer.result, job_fetch_path(job, 0, arena), local, arena)
                    : NULL);

    return exit_code == 0 && files_out_are_incomplete(viewer.result, true) ? EXIT_FAILURE
                                                                           : exit_code;
}

const struct command cp_command = {
    .name = "cp",
    .summary = "copy a file or folder into or out of a held sandbox",
    .usage = "LOCAL KEY:PATH\nKEY:PATH LOCAL",
    .details =
        "The copy goes inside the destination if that ends with a slash, is empty, or is a local\n"
        "folder. Otherwise the destination is its name. Files that exist are replaced.\n"
        "Links go in as links. Coming out they are reported and not made, since a job chose\n"
        "where they lead. Exits with 1 if something in the sandbox could not be read.\n"
        "\n"
        "Examples:\n"
        "  sandgate cp project work:\n"
        "  sandgate cp work:project/report.html .\n",
    .operands_min = 2,
    .operands_max = 2,
    .run = copy_run,
};
