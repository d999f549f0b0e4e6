#include "workers/profile/outfit.h"

#include <fcntl.h>

#include "authz/needs.h"
#include "authz/network.h"
#include "authz/providers/roles.h"
#include "authz/rights.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/job.h"
#include "proto/language.h"
#include "proto/wire.h"
#include "workers/profile/layout.h"

#define SECRET_BYTES_MAX (64 * KIB)

struct fitting {
    struct steward *steward;
    const struct abilities *abilities;
    const PbAssignment *assignment;
    const PbJob *job;
    const PbProfile *profile;
    bool is_inline;

    struct arena *arena;
    struct error *error;
    struct sanctum sanctum;
    const PbConfirmation *paths; /* NULL if the profile has none. */
    struct roots roots;
    struct outfit outfit;
};

void steward_init(struct steward *steward, const struct locations *locations, struct arena *arena)
{
    const char *state = locations_state(locations, arena);

    *steward = (struct steward){sanctum_of(locations, arena),
                                {&confirmations_type, state},
                                {&executables_type, state},
                                .images = {&images_type, state},
                                .arena = arena};
}

void steward_done(struct steward *steward)
{
    ledger_done(&steward->confirmations);
    ledger_done(&steward->executables);
    ledger_done(&steward->images);
    hashes_clear(&steward->hashes);
}

const PbIdMap *steward_image_ids(struct steward *steward)
{
    if (steward->image_ids == NULL)
        steward->image_ids = images_choose_ids(steward->arena);
    return steward->image_ids;
}

static int confinement_fit(struct fitting *fitting)
{
    const PbJob *job = fitting->job;

    if (fitting->abilities->is_unconfined &&
        (fitting->is_inline || rights_need_sandbox(fitting->profile) ||
         job->n_runtimes + job->n_allow_hosts > 0 || !text_is_empty(fitting->assignment->image)))
        return error_set(fitting->error, ERROR_ACCESS_UNENFORCEABLE,
                         fitting->assignment->profile_name,
                         "workspaces, mounts, images, network rules and inline code need a sandbox",
                         "Use a profile whose environment is one");
    return 0;
}

static int paths_fit(struct fitting *fitting)
{
    struct ledger *ledger = &fitting->steward->confirmations;
    const char *name = fitting->assignment->profile_name;
    PbConfirmation *resolved = NULL;

    if (rights_paths(fitting->profile, fitting->arena)->n_paths == 0)
        return 0;
    if (ledger_refresh(ledger, fitting->error) < 0)
        return -EINVAL;

    /* A worker that was given no configuration goes by the one that was confirmed. */
    const PbConfirmation *confirmed = ledger_find(ledger, name);
    if (fitting->sanctum.config_path == NULL && confirmed == NULL)
        return error_set(fitting->error, ERROR_RESOLUTION_UNCONFIRMED, name);
    if (fitting->sanctum.config_path == NULL)
        fitting->sanctum.config_path = confirmed->config_path;

    if (confirmation_resolve(name, fitting->profile, fitting->assignment->profile,
                             fitting->sanctum.config_path, fitting->arena, &resolved,
                             fitting->error) < 0)
        return -EINVAL;
    roots_add_confirmed(&fitting->roots, resolved);
    fitting->paths = resolved;
    if (confirmation_check(ledger, resolved, fitting->error) == 0)
        return 0;

    /* What cannot be confirmed says so, in place of asking to be. */
    roots_check(&fitting->roots, &fitting->sanctum, fitting->error);
    return -EINVAL;
}

static const char *entry_name(const struct fitting *fitting)
{
    const PbLanguage *language = fitting->assignment->language;
    const PbNameSet *shells = fitting->profile->shells;

    if (fitting->job->n_argv > 0)
        return fitting->job->argv[0];
    if (language != NULL)
        return language_program(language);
    return shells != NULL && shells->n_names > 0 ? shells->names[0] : TOOL_SHELL;
}

static void folder_put_on_path(struct fitting *fitting, const char *folder)
{
    if (!words_have(&fitting->outfit.folders, folder) && strchr(folder, ':') == NULL)
        words_add(&fitting->outfit.folders, fitting->arena, "%s", folder);
}

static void program_add(struct fitting *fitting, const PbExecutable *program)
{
    PbLayout *layout = fitting->outfit.layout;

    executable_add_roots(program, &fitting->roots);
    layout_add_name(layout, program->runtime_root, program->runtime_root_canonical, fitting->arena);
    layout_add_name(layout, program->logical, program->canonical, fitting->arena);
    folder_put_on_path(fitting, path_folder(program->logical, fitting->arena));
}

static int programs_fit(struct fitting *fitting)
{
    struct steward *steward = fitting->steward;
    const PbProfile *profile = fitting->profile;
    struct words aliases = rights_programs(profile, fitting->arena);
    size_t first_shell = profile->executables != NULL ? profile->executables->n_names : 0;
    const PbExecutable **programs =
        arena_take(fitting->arena, (aliases.count + 1) * sizeof(*programs));

    if (rights_list_programs(profile) && ledger_refresh(&steward->executables, fitting->error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < aliases.count; i++) {
        if (executable_verify(&steward->executables, &steward->hashes, aliases.items[i],
                              i >= first_shell, &programs[i], fitting->error) < 0 ||
            executable_check_place(programs[i], &fitting->roots, fitting->error) < 0)
            return -EINVAL;
        if (text_equal(aliases.items[i], entry_name(fitting)))
            fitting->outfit.entry = programs[i];
    }
    if (!job_has_program(fitting->job))
        fitting->outfit.entry = NULL;
    else if (rights_list_programs(profile) && fitting->outfit.entry == NULL)
        return error_set(fitting->error, ERROR_EXECUTABLE_NOT_ALLOWED, entry_name(fitting),
                         fitting->assignment->profile_name,
                         words_join(&aliases, ", ", fitting->arena));

    /* Inline code sees nothing of the host but its interpreter. */
    if (fitting->is_inline) {
        fitting->roots = (struct roots){fitting->arena};
        if (fitting->outfit.entry != NULL)
            program_add(fitting, fitting->outfit.entry);
        return 0;
    }
    for (size_t i = 0; i < aliases.count; i++)
        program_add(fitting, programs[i]);
    return 0;
}

static int runtime_add(struct fitting *fitting, const char *path, bool goes_on_path)
{
    struct arena *arena = fitting->arena;
    const char *logical = path_absolute(path, "/", arena);
    const char *canonical = path_canonical(path_join(logical, ".", arena), arena);

    if (canonical == NULL)
        return error_set_file(fitting->error, "enter", logical, errno_status(-1));
    roots_add(&fitting->roots, logical, canonical, RIGHT_READ | RIGHT_EXECUTE);
    layout_add_name(fitting->outfit.layout, logical, canonical, arena);
    if (goes_on_path)
        folder_put_on_path(fitting, path_join(logical, "bin", arena));
    return 0;
}

/* Another host's broker cannot open a folder by itself. It must be an approved program's. */
static bool runtime_is_usable(struct fitting *fitting, const char *path)
{
    struct ledger *ledger = &fitting->steward->executables;
    const char *canonical = path_canonical(path, fitting->arena);

    if (canonical == NULL || fitting->steward->honours_shortcuts)
        return canonical != NULL;

    ledger_refresh(ledger, fitting->error);
    for (size_t i = 0; i < ledger->count; i++)
        if (text_equal(((const PbExecutable *)ledger->records[i])->runtime_root_canonical,
                       canonical))
            return true;
    return false;
}

/* An image brings its own programs, and a profile's pins come before a language's folder. */
static int languages_fit(struct fitting *fitting)
{
    const PbAssignment *assignment = fitting->assignment;
    const PbLanguage *language = assignment->language;
    int status = 0;

    if (fitting->is_inline || !text_is_empty(assignment->image) ||
        rights_list_programs(fitting->profile))
        return 0;
    for (size_t i = 0; status == 0 && i < assignment->n_runtimes; i++)
        if (runtime_is_usable(fitting, assignment->runtimes[i]))
            status = runtime_add(fitting, assignment->runtimes[i], false);
    if (status < 0 || language == NULL || text_is_empty(language->runtime))
        return status;

    if (!runtime_is_usable(fitting, language->runtime))
        return error_set(fitting->error, ERROR_RUNTIME_MISSING, language->name);
    return runtime_add(fitting, language->runtime, true);
}

static int shortcuts_fit(struct fitting *fitting)
{
    const PbJob *job = fitting->job;
    struct arena *arena = fitting->arena;
    PbNetwork *network = fitting->profile->network;

    if (job->n_runtimes > 0 && !fitting->steward->honours_shortcuts)
        return error_set(fitting->error, ERROR_ACCESS_UNENFORCEABLE, "runtimes",
                         "a worker that was started on its own opens only confirmed folders",
                         "Use a profile, or the worker that 'sandgate serve' starts");

    for (size_t i = 0; i < job->n_runtimes && !fitting->is_inline; i++)
        if (runtime_add(fitting, job->runtimes[i], true) < 0)
            return -EINVAL;

    if (job->n_allow_hosts > 0 && network_from_shortcuts(job->allow_hosts, job->n_allow_hosts,
                                                         arena, &network, fitting->error) < 0)
        return -EINVAL;
    fitting->outfit.network = fitting->is_inline ? NULL : network;
    return 0;
}

static int layout_fit(struct fitting *fitting)
{
    if (fitting->roots.count == 0 || fitting->abilities->is_unconfined) {
        fitting->outfit.layout = NULL;
        return 0;
    }
    if (roots_check(&fitting->roots, &fitting->sanctum, fitting->error) < 0)
        return -EINVAL;
    return layout_complete(fitting->outfit.layout, &fitting->roots,
                           fitting->abilities->landlock_abi != 0, fitting->error);
}

static int image_fit(struct fitting *fitting)
{
    struct steward *steward = fitting->steward;
    const char *wanted = fitting->assignment->image;
    struct arena *arena = fitting->arena;

    if (text_is_empty(wanted))
        return 0;
    if (ledger_refresh(&steward->images, fitting->error) < 0)
        return -EINVAL;

    const PbImage *image = images_find(&steward->images, wanted);
    const char *folder =
        image != NULL
            ? path_canonical(image_folder(steward->images.state_path, image->digest, arena), arena)
            : NULL;
    if (folder == NULL)
        return error_set(fitting->error, ERROR_IMAGE_MISSING, wanted);

    PbLayoutImage *shown = pb_layout_image_new(arena);
    shown->digest = image->digest;
    shown->folder = (char *)folder;
    shown->ids = (PbIdMap *)steward_image_ids(steward);
    fitting->outfit.image = image;
    if (fitting->outfit.layout == NULL)
        fitting->outfit.layout = pb_layout_new(arena);
    return layout_add_image(fitting->outfit.layout, shown, arena, fitting->error);
}

/* A job may have been able to put a link or a pipe in the file's place since it was resolved. */
static int secret_read(const char *path, struct arena *arena, char **ret_value)
{
    AUTO_FD int fd = path_open_linkless(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat facts;
    char *value = NULL;
    size_t size = 0;

    if (fd < 0 || fstat(fd, &facts) < 0)
        return errno_status(-1);

    int status =
        S_ISREG(facts.st_mode) ? fd_read_all(fd, arena, SECRET_BYTES_MAX, &value, &size) : -EINVAL;
    if (status < 0)
        return status;
    if (!text_is_valid(value, size))
        return -EILSEQ;
    if (text_ends_with(value, "\n"))
        value[size - (text_ends_with(value, "\r\n") ? 2 : 1)] = '\0';
    *ret_value = value + text_mark_length(value, size);
    return 0;
}

static int secrets_fit(struct fitting *fitting)
{
    const PbProfile *profile = fitting->profile;

    for (size_t i = 0; i < profile->n_secrets && !fitting->is_inline; i++) {
        const PbProfileSecretsEntry *secret = profile->secrets[i];
        /* Both lists are in the order of the secrets' names, and end with the secrets. */
        const PbResolvedPath *path =
            fitting->paths->paths[fitting->paths->n_paths - profile->n_secrets + i];
        char *value = NULL;

        int status = secret_read(path->canonical, fitting->arena, &value);
        if (status < 0)
            return error_set(fitting->error, ERROR_SECRET_UNREADABLE, secret->key,
                             strerror(-status));
        words_add(&fitting->outfit.secrets, fitting->arena, "%s=%s", secret->key, value);
    }
    return 0;
}

int outfit_make(struct steward *steward, const struct abilities *abilities,
                const PbAssignment *assignment, const PbJob *job, struct arena *arena,
                struct outfit *ret_outfit, struct error *error)
{
    static int (*const parts[])(struct fitting *) = {
        confinement_fit, paths_fit,  programs_fit, languages_fit,
        shortcuts_fit,   layout_fit, image_fit,    secrets_fit,
    };
    PbProfile *profile = NULL;

    int status = wire_decode(arena, PB_PROFILE, assignment->profile, WIRE_REQUEST, &profile, error);
    if (status == 0 && assignment->profile.len > 0)
        status = rights_validate(profile, "profile", error);

    struct fitting fitting = {
        steward,
        abilities,
        assignment,
        job,
        profile,
        .is_inline = language_inline_mode(job->language) != NULL,
        .arena = arena,
        .error = error,
        .sanctum = steward->sanctum,
        .roots.arena = arena,
        .outfit.layout = pb_layout_new(arena),
    };
    for (size_t i = 0; status == 0 && i < COUNT_OF(parts); i++)
        status = parts[i](&fitting);
    if (status == 0)
        *ret_outfit = fitting.outfit;
    return status;
}
