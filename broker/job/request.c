#include "broker/job/request.h"

#include <sys/param.h>

#include "authz/config/settings.h"
#include "authz/policy/guard.h"
#include "authz/policy/network.h"
#include "authz/policy/values.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/core/audit.h"
#include "proto/codec/digest.h"
#include "proto/model/comparison.h"
#include "proto/model/image.h"
#include "proto/model/job.h"
#include "proto/model/language.h"
#include "proto/model/result.h"
#include "proto/model/view.h"

/* These are Linux's limits on one argument and on a path, including the final NUL. */
#define ARGUMENT_BYTES_MAX (128 * KIB)
#define PATH_BYTES_MAX 4096
/* These fields are bounded because they stay in memory while a job waits. */
#define LABEL_BYTES_MAX 1024
#define LABELS_BYTES_MAX (4 * KIB)
#define KEY_BYTES_MAX 256
#define FETCH_BYTES_MAX (128 * KIB)
#define RETRIES_MAX 10
#define CASES_MAX 10000
#define RUNTIMES_MAX 16
#define USER_BYTES_MAX 128
#define PERMISSION_BITS 0777U
#define NANOS_IN_SECOND 1000000000
#define NAME_BYTES_MAX 64
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

struct checker {
    const PbJob *job;
    const struct bounds *bounds;
    struct error *error;
};

static int invalid(struct checker *checker, const char *field, const char *problem,
                   const char *cure)
{
    return error_set(checker->error, ERROR_INVALID_VALUE, field, problem, cure);
}

static int size_check(struct checker *checker, const char *field, uint64_t size, uint64_t limit,
                      const char *cure)
{
    char text[UNITS_TEXT_SIZE];

    if (size <= limit)
        return 0;
    return error_set(checker->error, ERROR_TOO_LARGE, field, units_format_size(limit, text), cure);
}

static int input_check(struct checker *checker, const char *field, uint64_t size)
{
    return size_check(checker, field, size, checker->bounds->input_bytes,
                      "Send less, or raise bounds.input");
}

static int code_check(struct checker *checker)
{
    const PbJob *job = checker->job;
    const char *name = job->code_name;
    bool has_code = job_code(job).len > 0 || !text_is_empty(name);

    if (has_code && text_is_empty(job->language))
        return invalid(checker, "code", "needs a 'language'", "Add one, such as \"python\"");
    if (!text_is_empty(job->code) && job->code_bytes.len > 0)
        return invalid(checker, "code_bytes", "is given beside 'code'", "Keep one of the two");
    if (job->probe && (text_is_empty(job->language) || has_code || job->n_cases > 0))
        return invalid(checker, "probe", "goes only with 'language' alone",
                       "Leave out the code and the cases");
    if (name[0] == '/' || text_ends_with(name, "/") || path_climbs(name))
        return invalid(checker, "code_name", "is not the relative path of a file",
                       "Give one like app.py, without '..'");
    return size_check(checker, "code_name", strlen(name), LABEL_BYTES_MAX, "Shorten it");
}

static int stdin_check(struct checker *checker)
{
    const PbJob *job = checker->job;

    if (!text_is_empty(job->stdin) && job->stdin_bytes.len > 0)
        return invalid(checker, "stdin_bytes", "is given beside 'stdin'", "Keep one of the two");
    if (job->stdin_open && job->stdin_size > 0)
        return invalid(checker, "stdin_size", "is given beside 'stdin_open'",
                       "Keep one of the two");
    return input_check(checker, "stdin", job_stdin(job).len + job->stdin_size);
}

bool request_name_is_valid(const char *name)
{
    return strlen(name) <= NAME_BYTES_MAX && name[strspn(name, NAME_CHARACTERS)] == '\0';
}

/* A kernel outlasts its cells, so it has the limits of its sandbox. */
static int cell_check(struct checker *checker)
{
    const PbJob *job = checker->job;
    const PbLimits *limits = job->limits;

    if (job->tty != NULL || job->n_args > 0 || job->probe || !text_is_empty(job->code_name) ||
        job->compile_limits != NULL)
        return invalid(checker, "session",
                       "cannot go with tty, args, probe, code_name or compile_limits for code",
                       "Leave those out, or leave out 'session' to run the code as a program");
    if (size_check(checker, "kernel_cwd", strlen(job->kernel_cwd), PATH_BYTES_MAX, "Shorten it") <
        0)
        return -EINVAL;
    if (job->code_bytes.len > 0 && !text_is_valid(job->code_bytes.data, job->code_bytes.len))
        return invalid(checker, "code_bytes", "is not UTF-8, which a notebook cell must be",
                       "Save the file as UTF-8");
    if (limits != NULL && (limits->memory_mib != 0 || limits->stack_mib != 0 ||
                           limits->tasks != 0 || limits->cpus != 0 || limits->disk_mib != 0))
        return invalid(checker, "limits", "can give a notebook cell only its time and output",
                       "Give the other limits when you acquire the sandbox");
    return 0;
}

static int session_check(struct checker *checker)
{
    const PbJob *job = checker->job;

    if (!job_is_cell(job) &&
        (!text_is_empty(job->kernel_cwd) || job->resets_env || job->ends_kernel))
        return invalid(checker, "job", "has kernel_cwd, resets_env or ends_kernel, but is no cell",
                       "Give 'session' and 'language', or leave those out");
    if (text_is_empty(job->session))
        return 0;
    if (text_is_empty(job->sandbox) || (text_is_empty(job->shell) && !job_is_cell(job)))
        return invalid(checker, "session", "goes only with 'sandbox', and 'shell' or 'language'",
                       "Give those, or leave it out");
    if (!request_name_is_valid(job->session))
        return invalid(checker, "session", "cannot be a session's name",
                       "Use up to 64 letters, digits and ._-");
    return job_is_cell(job) ? cell_check(checker) : 0;
}

static int command_check(struct checker *checker)
{
    const PbJob *job = checker->job;
    bool has_language = !text_is_empty(job->language);

    if (session_check(checker) < 0)
        return -EINVAL;
    if (text_is_empty(job->sandbox) && job->must_exist)
        return invalid(checker, "must_exist", "goes only with 'sandbox'",
                       "Name a held sandbox, or leave it out");
    if (text_is_empty(job->sandbox) && job->reports_process_id)
        return invalid(checker, "reports_process_id", "goes only with 'sandbox'", "Leave it out");
    if (text_is_empty(job->sandbox) && job->background)
        return invalid(checker, "background", "goes only with 'sandbox'",
                       "Name a held sandbox, or raise the wall limit");
    if (!text_is_empty(job->sandbox) && language_inline_mode(job->language) != NULL)
        return invalid(checker, "language", "cannot be inline Python in a held sandbox",
                       "Use 'python', or leave out 'sandbox'");
    if (!text_is_empty(job->sandbox) && !job_has_program(job) &&
        job->n_files + job_fetch_count(job) > 0)
        return 0;
    if ((job->n_argv > 0 || job->image_command) + !text_is_empty(job->shell) + has_language != 1)
        return invalid(checker, "job", "must say what to run in exactly one way",
                       job->image_command ? "Leave out 'shell' and 'language', or 'image_command'"
                                          : "Give one of: argv; shell; language with code");
    if (job->n_argv > 0 && text_is_empty(job->argv[0]))
        return invalid(checker, "argv", "starts with an empty name", "Name a program first");
    if (job->n_args > 0 && !has_language)
        return invalid(checker, "args", "goes only with 'code'", "Put the arguments in 'argv'");
    return 0;
}

static int comparison_check(struct checker *checker)
{
    static const char *const ways[] = {COMPARE_LINES, COMPARE_TOKENS, COMPARE_EXACT, NULL};
    const PbJob *job = checker->job;
    size_t chosen = 0;

    if (!(job->float_tolerance >= 0) ||
        (job->float_tolerance > 0 && text_equal(job->compare, COMPARE_EXACT)))
        return invalid(checker, "float_tolerance", "is below zero, or is given with 'exact'",
                       "Give one like 1e-6, with 'lines' or 'tokens'");
    if (!(job->absolute_tolerance >= 0) ||
        (job->absolute_tolerance > 0 && text_equal(job->compare, COMPARE_EXACT)))
        return invalid(checker, "absolute_tolerance", "is below zero, or is given with 'exact'",
                       "Give one like 1e-6, with 'lines' or 'tokens'");
    return setting_choose("compare", job->compare, ways, &chosen, checker->error);
}

static int digest_check(struct checker *checker, const char *field, const char *digest,
                        bool has_other_form)
{
    if (text_is_empty(digest) || (digest_is_valid(digest) && !has_other_form))
        return 0;
    return invalid(checker, field, "is not a SHA-256, or is given beside a text or 'chunked'",
                   "Give only the digest that PutBlob was given");
}

static int cases_check(struct checker *checker)
{
    const PbJob *job = checker->job;
    int status = 0;

    if (job->n_cases > CASES_MAX)
        return error_set(checker->error, ERROR_TOO_LARGE, "cases", "10000",
                         "Split them among several jobs");
    if (job->n_cases > 0 &&
        (job_stdin(job).len + job->stdin_size > 0 || job->stdin_open || job_fetch_count(job) > 0 ||
         !text_is_empty(job->sandbox) || job->tty != NULL))
        return invalid(checker, "cases", "cannot go with stdin, fetch, sandbox or tty",
                       "Leave those out: each case has its own input, and starts clean");

    for (size_t i = 0; status == 0 && i < job->n_cases; i++) {
        const PbCase *item = job->cases[i];
        bool has_expectation = item->expectation_case != 0;
        bool has_text = !text_is_empty(item->stdin) ||
                        (has_expectation && !text_is_empty(item->expected_stdout));

        if (item->chunked ? has_text || (item->expected_size > 0 && !has_expectation)
                          : item->stdin_size > 0 || item->expected_size > 0)
            return invalid(checker, "cases", "has one that mixes texts and sizes",
                           "Give texts; or 'chunked' with sizes and an empty expected_stdout");
        if (digest_check(checker, "cases.stdin_digest", item->stdin_digest,
                         item->chunked || !text_is_empty(item->stdin)) < 0 ||
            digest_check(checker, "cases.expected_digest", item->expected_digest,
                         item->chunked || has_expectation) < 0)
            return -EINVAL;
        status = size_check(checker, "expected_stdout", item->expected_size, EXPECTED_BYTES_MAX,
                            "Have the program print a digest");
        if (status == 0)
            status = input_check(checker, "cases.stdin", item->stdin_size + strlen(item->stdin));
    }
    return status;
}

/* Adds up the size of arguments as Linux does, with a NUL and a pointer for each. */
static int argument_count(struct checker *checker, const char *field, size_t length, size_t *total)
{
    *total += length + 1 + sizeof(char *);
    return size_check(checker, field, length + 1, ARGUMENT_BYTES_MAX,
                      "Linux allows no more in one piece. Send it as a file or on standard input");
}

static int arguments_check(struct checker *checker)
{
    const PbJob *job = checker->job;
    size_t total = 0;
    int status = 0;

    for (size_t i = 0; status == 0 && i < job->n_argv; i++)
        status = argument_count(checker, "argv", strlen(job->argv[i]), &total);
    for (size_t i = 0; status == 0 && i < job->n_args; i++)
        status = argument_count(checker, "args", strlen(job->args[i]), &total);
    for (size_t i = 0; status == 0 && i < job->n_env; i++) {
        const char *name = job->env[i]->key;
        if (text_is_empty(name) || strchr(name, '=') != NULL)
            return invalid(checker, "env", "has a name that is empty or holds '='",
                           "Give the name and the value apart");
        status =
            argument_count(checker, "env", strlen(name) + 1 + strlen(job->env[i]->value), &total);
    }
    if (status < 0)
        return status;
    return size_check(checker, "argv and env", total, checker->bounds->argument_bytes,
                      "Send the data as a file or on standard input");
}

static int path_check(struct checker *checker, const char *field, const char *path)
{
    if (text_is_empty(path))
        return invalid(checker, field, "has an empty path", "Give one, such as data/input.txt");
    return size_check(checker, field, strlen(path) + 1, PATH_BYTES_MAX, "Use a shorter path");
}

static int path_bytes_check(struct checker *checker, const char *field, Bytes path)
{
    if (path.len > 0 && memchr(path.data, '\0', path.len) != NULL)
        return invalid(checker, field, "has a path with a NUL", "Remove it");
    return size_check(checker, field, path.len + 1, PATH_BYTES_MAX, "Use a shorter path");
}

/* An approver is shown `path`, so `path_bytes` may differ from it only in bytes that are not valid
 * text. */
static int exact_path_check(struct checker *checker, const PbFile *file)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes exact = file->path_bytes;

    if (exact.len > 0 && !text_equal(text_from_bytes(arena, exact.data, exact.len), file->path))
        return invalid(checker, file->path, "is not the same path as its path_bytes",
                       "Give 'path' U+FFFD for each byte that is not UTF-8");
    return path_bytes_check(checker, "files", exact);
}

static int file_check(struct checker *checker, const PbFile *file)
{
    static const char *const ways[] = {FILE_REPLACE, FILE_OVERWRITE, FILE_APPEND, NULL};
    static const char *const kinds[] = {FILE_KIND_FILE, FILE_KIND_FOLDER, FILE_KIND_LINK, NULL};
    int contents = !text_is_empty(file->content) + (file->content_bytes.len > 0) + !!file->chunked;
    size_t chosen = 0;

    if (path_check(checker, "files", file->path) < 0 || exact_path_check(checker, file) < 0 ||
        setting_choose("files.if_exists", file->if_exists, ways, &chosen, checker->error) < 0 ||
        setting_choose("files.kind", file->kind, kinds, &chosen, checker->error) < 0)
        return -EINVAL;
    if (contents > (file_is_kind(file, FILE_KIND_FILE) ? 1 : 0))
        return invalid(checker, file->path, "has content in more ways than its kind allows",
                       "Give a file one of content, content_bytes and chunked, and others none");
    if (file_is_kind(file, FILE_KIND_LINK) == text_is_empty(file->link_target))
        return invalid(checker, file->path, "has a link_target or is a link, but not both",
                       "Give \"kind\": \"link\" together with link_target");
    if ((file->mode & ~PERMISSION_BITS) != 0)
        return invalid(checker, file->path, "has a mode that is not permission bits",
                       "Give it as a decimal number up to 511: 420 is 0644, and 493 is 0755");
    if (file->modified_seconds > FILE_SECONDS_MAX || file->modified_nanos >= NANOS_IN_SECOND)
        return invalid(checker, file->path, "has a modification time that is out of range",
                       "Give the seconds since 1970, and less than a second in modified_nanos");
    return input_check(checker, file->path,
                       file->chunked ? file->size
                                     : bytes_or_text(file->content_bytes, file->content).len);
}

int request_validate_file(const PbFile *file, const struct bounds *bounds, struct error *error)
{
    return file_check(&(struct checker){NULL, bounds, error}, file);
}

static int files_check(struct checker *checker)
{
    const PbJob *job = checker->job;
    AUTO_ARENA struct arena *arena = arena_new();
    size_t fetch_bytes = 0;
    int status = text_is_empty(job->cwd) ? 0 : path_check(checker, "cwd", job->cwd);

    for (size_t i = 0; status == 0 && i < job->n_files; i++)
        status = file_check(checker, job->files[i]);
    for (size_t i = 0; status == 0 && i < job->n_fetch_bytes; i++)
        status = path_bytes_check(checker, "fetch_bytes", job->fetch_bytes[i]);
    for (size_t i = 0; status == 0 && i < job_fetch_count(job); i++) {
        const char *path = job_fetch_path(job, i, arena);

        status = path_check(checker, "fetch", path);
        fetch_bytes += strlen(path) + MANIFEST_ENTRY_BYTES;
    }
    if (status < 0)
        return status;
    return size_check(checker, "fetch", fetch_bytes, FETCH_BYTES_MAX, "Fetch their folder instead");
}

static int notes_check(struct checker *checker)
{
    const PbJob *job = checker->job;
    size_t label_bytes = 0;

    for (size_t i = 0; i < job->n_labels; i++)
        label_bytes += message_size(job->labels[i]) + sizeof(*job->labels[i]);
    if (size_check(checker, "id", strlen(job->id), LABEL_BYTES_MAX, "Shorten it") < 0 ||
        size_check(checker, "sandbox", strlen(job->sandbox), SANDBOX_KEY_BYTES_MAX, "Shorten it") <
            0 ||
        size_check(checker, "labels", label_bytes, LABELS_BYTES_MAX, "Use fewer or shorter") < 0)
        return -EINVAL;
    return size_check(checker, "idempotency_key", strlen(job->idempotency_key), KEY_BYTES_MAX,
                      "Use a hash of it");
}

static int shortcuts_check(struct checker *checker)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbJob *job = checker->job;
    PbNetwork *network = NULL;

    if (job->n_runtimes > RUNTIMES_MAX)
        return error_set(checker->error, ERROR_TOO_LARGE, "runtimes", "16",
                         "Name folders that hold several");
    for (size_t i = 0; i < job->n_runtimes; i++)
        if (job->runtimes[i][0] != '/' || strlen(job->runtimes[i]) >= PATH_BYTES_MAX ||
            strchr(job->runtimes[i], ':') != NULL)
            return invalid(checker, "runtimes",
                           "has a path that is not absolute, or cannot be on PATH",
                           "Give one like /opt/venv, with no colon");
    if (network_from_shortcuts(job->only_hosts, job->n_only_hosts, arena, &network,
                               checker->error) < 0)
        return -EINVAL;
    return network_from_shortcuts(job->allow_hosts, job->n_allow_hosts, arena, &network,
                                  checker->error);
}

static int image_check(struct checker *checker)
{
    const PbJob *job = checker->job;

    if (!text_is_empty(job->image) && language_inline_mode(job->language) != NULL)
        return invalid(checker, "language", "cannot be inline Python on an image",
                       "Use 'python', or leave out 'image'");
    if (!text_is_empty(job->image) &&
        image_reference_check("image", job->image, checker->error) < 0)
        return -EINVAL;
    if (job->image_user && !text_is_empty(job->user))
        return invalid(checker, "image_user", "is given beside 'user'", "Keep one of the two");
    return size_check(checker, "user", strlen(job->user), USER_BYTES_MAX, "Give its number");
}

static int choices_check(struct checker *checker)
{
    static const char *const priorities[] = {"interactive", "batch", NULL};
    const PbJob *job = checker->job;
    size_t chosen = 0;

    if (job->retries > RETRIES_MAX)
        return invalid(checker, "retries", "is more than 10", "Give it 0 to 10");
    if (job->limits != NULL && !(job->limits->cpus >= 0))
        return invalid(checker, "limits.cpus", "is below zero or is not a number",
                       "Give it a number of cores, like 0.5 or 2");
    if (!text_is_empty(job->profile) && name_check("profile", job->profile, checker->error) < 0)
        return -EINVAL;
    if (isolation_parse("isolation", job->isolation, &(bool){false}, checker->error) < 0)
        return -EINVAL;
    return setting_choose("priority", job->priority, priorities, &chosen, checker->error);
}

int request_validate_settings(const PbJob *job, const struct bounds *bounds, struct error *error)
{
    static int (*const checks[])(struct checker *) = {
        arguments_check, files_check,      notes_check, shortcuts_check,
        choices_check,   comparison_check, cases_check, image_check,
    };
    struct checker checker = {job, bounds, error};
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(checks); i++)
        status = checks[i](&checker);
    return status < 0 ? status : views_check(job, error);
}

int request_validate(const PbJob *job, const struct bounds *bounds, struct error *error)
{
    struct checker checker = {job, bounds, error};

    if (code_check(&checker) < 0 || command_check(&checker) < 0 || stdin_check(&checker) < 0)
        return -EINVAL;
    return request_validate_settings(job, bounds, error);
}

const char *request_summarize(const PbJob *job, struct arena *arena)
{
    const char *line = job->image_command     ? "(the image's command)"
                       : job_has_program(job) ? job->shell
                                              : "(copy files)";

    if (!text_is_empty(job->language))
        line = arena_format(arena, "%.16s: %s", job->language,
                            text_from_bytes(arena, job_code(job).data,
                                            MIN(job_code(job).len, SUMMARY_BYTES_MAX + 1)));
    for (size_t i = 0; i < job->n_argv && strlen(line) <= SUMMARY_BYTES_MAX; i++)
        line = arena_format(arena, "%s%s%.*s", line, *line != '\0' ? " " : "",
                            SUMMARY_BYTES_MAX + 1, job->argv[i]);
    return line;
}

Bytes request_repack_without_times(const PbJob *job, struct arena *arena)
{
    PbJob work = *job;

    work.files = arena_take(arena, job->n_files * sizeof(PbFile *));
    for (size_t i = 0; i < job->n_files; i++) {
        work.files[i] = arena_copy(arena, job->files[i], sizeof(PbFile));
        work.files[i]->modified_seconds = work.files[i]->modified_nanos = 0;
    }
    return request_repack(&work, arena);
}

Bytes request_repack(const PbJob *job, struct arena *arena)
{
    PbJob work = *job;

    work.idempotency_key = "";
    work.attached = false;
    work.wait_ms = 0;
    work.max_bytes = 0;
    work.on_behalf_of = NULL;
    return message_pack(arena, &work);
}
