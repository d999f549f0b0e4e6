#include "workers/profile/resolved_profile.h"

#include <fcntl.h>

#include "authz/needs.h"
#include "authz/policy/network.h"
#include "authz/policy/rights.h"
#include "authz/providers/roles.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/text_file.h"
#include "proto/codec/wire.h"
#include "proto/model/job.h"
#include "proto/model/language.h"
#include "proto/model/view.h"
#include "workers/profile/layout.h"

#define SECRET_BYTES_MAX (64 * KIB)

struct resolver {
    struct host_policy *host_policy;
    const struct isolation_features *features;
    const PbAssignment *assignment;
    const PbJob *job;
    const PbProfile *profile;
    bool is_inline;

    struct arena *arena;
    struct error *error;
    struct protected_paths protected_paths;
    const PbConfirmation *paths; /* NULL if the profile has none. */
    struct roots roots;
    struct resolved_profile resolved;
};

void host_policy_init(struct host_policy *host_policy, const struct locations *locations,
                      struct arena *arena)
{
    const char *state = locations_state(locations, arena);

    *host_policy = (struct host_policy){protected_paths_of(locations, arena),
                                        {&confirmations_type, state},
                                        {&executables_type, state},
                                        .images = {&images_type, state},
                                        .arena = arena};
}

void host_policy_done(struct host_policy *host_policy)
{
    record_file_done(&host_policy->confirmations);
    record_file_done(&host_policy->executables);
    record_file_done(&host_policy->images);
    hashes_clear(&host_policy->hashes);
}

const PbIdMap *host_policy_image_ids(struct host_policy *host_policy)
{
    if (host_policy->image_ids == NULL)
        host_policy->image_ids = images_choose_ids(host_policy->arena);
    return host_policy->image_ids;
}

static int confinement_resolve(struct resolver *resolver)
{
    const PbJob *job = resolver->job;

    if (!resolver->features->confines &&
        (resolver->is_inline || rights_need_sandbox(resolver->profile) ||
         job->n_runtimes + job->n_allow_hosts + job->n_only_hosts + job->n_views > 0 ||
         job->offline || !text_is_empty(resolver->assignment->image)))
        return error_set(resolver->error, ERROR_ACCESS_UNENFORCEABLE,
                         resolver->assignment->profile_name,
                         "workspaces, mounts, images, network rules and inline code need a sandbox",
                         "Use a profile whose environment is one");
    return 0;
}

static int paths_resolve(struct resolver *resolver)
{
    struct record_file *record_file = &resolver->host_policy->confirmations;
    const char *name = resolver->assignment->profile_name;
    PbConfirmation *resolved = NULL;

    if (rights_paths(resolver->profile, resolver->arena)->n_paths == 0)
        return 0;
    if (record_file_refresh(record_file, resolver->error) < 0)
        return -EINVAL;

    /* A worker that was given no configuration file uses the path recorded in the confirmation. */
    const PbConfirmation *confirmed = record_file_find(record_file, name);
    if (resolver->protected_paths.config_path == NULL && confirmed == NULL)
        return error_set(resolver->error, ERROR_RESOLUTION_UNCONFIRMED, name);
    if (resolver->protected_paths.config_path == NULL)
        resolver->protected_paths.config_path = confirmed->config_path;

    if (confirmation_resolve(name, resolver->profile, resolver->assignment->profile,
                             resolver->protected_paths.config_path, resolver->arena, &resolved,
                             resolver->error) < 0)
        return -EINVAL;
    roots_add_confirmed(&resolver->roots, resolved);
    resolver->paths = resolved;
    if (confirmation_check(record_file, resolved, resolver->error) == 0)
        return 0;

    /* If these paths could never be confirmed, the error says that, and does not ask for a
     * confirmation. */
    roots_check(&resolver->roots, &resolver->protected_paths, resolver->error);
    return -EINVAL;
}

static const char *entry_name(const struct resolver *resolver)
{
    const PbLanguage *language = resolver->assignment->language;
    const PbNameSet *shells = resolver->profile->shells;

    if (resolver->job->n_argv > 0)
        return resolver->job->argv[0];
    if (language != NULL)
        return language_program_for(language, resolver->job);
    return shells != NULL && shells->n_names > 0 ? shells->names[0] : TOOL_SHELL;
}

static void folder_put_on_path(struct resolver *resolver, const char *folder)
{
    if (!string_list_has(&resolver->resolved.folders, folder) && strchr(folder, ':') == NULL)
        string_list_add(&resolver->resolved.folders, resolver->arena, "%s", folder);
}

static void program_add(struct resolver *resolver, const PbExecutable *program)
{
    PbLayout *layout = resolver->resolved.layout;

    executable_add_roots(program, &resolver->roots);
    layout_add_name(layout, program->runtime_root, program->runtime_root_canonical,
                    resolver->arena);
    layout_add_name(layout, program->logical, program->canonical, resolver->arena);
    folder_put_on_path(resolver, path_folder(program->logical, resolver->arena));
}

static int programs_resolve(struct resolver *resolver)
{
    struct host_policy *host_policy = resolver->host_policy;
    const PbProfile *profile = resolver->profile;
    struct string_list aliases = rights_programs(profile, resolver->arena);
    size_t first_shell = profile->executables != NULL ? profile->executables->n_names : 0;
    const PbExecutable **programs =
        arena_take(resolver->arena, (aliases.count + 1) * sizeof(*programs));

    if (rights_list_programs(profile) &&
        record_file_refresh(&host_policy->executables, resolver->error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < aliases.count; i++) {
        if (executable_verify(&host_policy->executables, &host_policy->hashes, aliases.items[i],
                              i >= first_shell, &programs[i], resolver->error) < 0 ||
            executable_check_place(programs[i], &resolver->roots, resolver->error) < 0)
            return -EINVAL;
        if (text_equal(aliases.items[i], entry_name(resolver)))
            resolver->resolved.entry = programs[i];
    }
    if (!job_has_program(resolver->job))
        resolver->resolved.entry = NULL;
    else if (rights_list_programs(profile) && resolver->resolved.entry == NULL)
        return error_set(resolver->error, ERROR_EXECUTABLE_NOT_ALLOWED, entry_name(resolver),
                         resolver->assignment->profile_name,
                         string_list_join(&aliases, ", ", resolver->arena));

    /* Inline code sees nothing of the host but its interpreter. */
    if (resolver->is_inline) {
        resolver->roots = (struct roots){resolver->arena};
        if (resolver->resolved.entry != NULL)
            program_add(resolver, resolver->resolved.entry);
        return 0;
    }
    for (size_t i = 0; i < aliases.count; i++)
        program_add(resolver, programs[i]);
    return 0;
}

static int runtime_add(struct resolver *resolver, const char *path, bool goes_on_path)
{
    struct arena *arena = resolver->arena;
    const char *logical = path_absolute(path, "/", arena);
    const char *canonical = path_canonical(path_join(logical, ".", arena), arena);

    if (canonical == NULL)
        return error_set_file(resolver->error, "enter", logical, errno_status(-1));
    roots_add(&resolver->roots, logical, canonical, RIGHT_READ | RIGHT_EXECUTE);
    layout_add_name(resolver->resolved.layout, logical, canonical, arena);
    if (goes_on_path)
        folder_put_on_path(resolver, path_join(logical, "bin", arena));
    return 0;
}

/* A broker on another host may not open a folder of this host just by naming it as a runtime. The
 * folder must belong to an approved program. */
static bool runtime_is_usable(struct resolver *resolver, const char *path)
{
    struct record_file *record_file = &resolver->host_policy->executables;
    const char *canonical = path_canonical(path, resolver->arena);

    if (canonical == NULL || resolver->host_policy->trusts_broker)
        return canonical != NULL;

    record_file_refresh(record_file, resolver->error);
    for (size_t i = 0; i < record_file->count; i++)
        if (text_equal(((const PbExecutable *)record_file->records[i])->runtime_root_canonical,
                       canonical))
            return true;
    return false;
}

/* A language's runtime folder is not used on an image, which has its own programs, or if the
 * profile pins its programs. */
static int languages_resolve(struct resolver *resolver)
{
    const PbAssignment *assignment = resolver->assignment;
    const PbLanguage *language = assignment->language;
    int status = 0;

    if (resolver->is_inline || resolver->resolved.image != NULL ||
        rights_list_programs(resolver->profile))
        return 0;
    for (size_t i = 0; status == 0 && i < assignment->n_runtimes; i++)
        if (runtime_is_usable(resolver, assignment->runtimes[i]))
            status = runtime_add(resolver, assignment->runtimes[i], false);
    if (status < 0 || language == NULL || text_is_empty(language->runtime))
        return status;

    if (!runtime_is_usable(resolver, language->runtime))
        return error_set(resolver->error, ERROR_RUNTIME_MISSING, language->name);
    return runtime_add(resolver, language->runtime, true);
}

static int shortcuts_resolve(struct resolver *resolver)
{
    const PbJob *job = resolver->job;
    struct arena *arena = resolver->arena;
    PbNetwork *network = resolver->profile->network;

    if (job->n_runtimes > 0 && !resolver->host_policy->trusts_broker)
        return error_set(resolver->error, ERROR_ACCESS_UNENFORCEABLE, "runtimes",
                         "a worker that was started on its own opens only confirmed folders",
                         "Use a profile, or the worker that 'sandgate serve' starts");

    for (size_t i = 0; i < job->n_runtimes && !resolver->is_inline; i++)
        if (runtime_add(resolver, job->runtimes[i], true) < 0)
            return -EINVAL;

    if (job->n_allow_hosts > 0 && network_from_shortcuts(job->allow_hosts, job->n_allow_hosts,
                                                         arena, &network, resolver->error) < 0)
        return -EINVAL;
    if (network_narrow(network, job->only_hosts, job->n_only_hosts, arena, &network,
                       resolver->error) < 0)
        return -EINVAL;
    resolver->resolved.network = resolver->is_inline || job->offline ? NULL : network;
    return 0;
}

/* Without shared locks, two writers would lose each other's changes, and a reader could see half of
 * one. Programs and runtimes are not data, so they are not checked. */
static int locks_check(const struct resolver *resolver)
{
    const PbConfirmation *paths = resolver->paths;

    if (resolver->features->shares_locks || resolver->profile->local_locks || resolver->is_inline)
        return 0;
    for (size_t i = 0; paths != NULL && i < paths->n_paths; i++)
        if (rights_of_access(paths->paths[i]->access) != 0)
            return error_set(resolver->error, ERROR_GVISOR_FOLDER_LOCKS, paths->paths[i]->logical);
    return 0;
}

static int layout_resolve(struct resolver *resolver)
{
    if (resolver->roots.count == 0 || !resolver->features->confines) {
        resolver->resolved.layout = NULL;
        return 0;
    }
    if (roots_check(&resolver->roots, &resolver->protected_paths, resolver->error) < 0 ||
        layout_complete(resolver->resolved.layout, &resolver->roots,
                        resolver->features->forbids_deletion, resolver->error) < 0)
        return -EINVAL;
    return locks_check(resolver);
}

static int image_resolve(struct resolver *resolver)
{
    struct host_policy *host_policy = resolver->host_policy;
    struct arena *arena = resolver->arena;

    if (resolver->resolved.image == NULL)
        return 0;
    if (resolver->resolved.layout == NULL)
        resolver->resolved.layout = pb_layout_new(arena);
    resolver->resolved.layout->may_share_proc = resolver->profile->shared_proc;
    return layout_add_image(resolver->resolved.layout, resolver->resolved.image,
                            host_policy->images.state_path, host_policy_image_ids(host_policy),
                            arena, resolver->error);
}

static int views_resolve(struct resolver *resolver)
{
    const PbJob *job = resolver->job;
    const PbLocalImage *image = resolver->resolved.image;
    bool has_login = !text_is_empty(job->login) && (image == NULL || image->uses_host_programs);

    if (views_check(job, resolver->error) < 0)
        return -EINVAL;
    if ((job->n_views > 0 || !text_is_empty(job->login)) && resolver->resolved.layout == NULL)
        resolver->resolved.layout = pb_layout_new(resolver->arena);
    for (size_t i = 0; i < job->n_views; i++)
        layout_add_view(resolver->resolved.layout, job->views[i], resolver->arena);
    if (!text_is_empty(job->login))
        resolver->resolved.layout->has_own_boot_id = true;
    if (has_login && !layout_add_login(resolver->resolved.layout, job->login, resolver->arena))
        return error_set(resolver->error, ERROR_INVALID_VALUE, "login",
                         "has a home where the profile shows something else",
                         "Use another name, another profile, or an image");
    return 0;
}

/* The file is opened without following links, because a job may have replaced it with a link or a
 * pipe since its path was resolved. */
static int secret_read(const char *path, struct arena *arena, char **ret_value)
{
    AUTO_FD int fd = path_open_linkless(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat facts;
    struct error error;
    Bytes text;

    if (fd < 0 || fstat(fd, &facts) < 0)
        return errno_status(-1);
    if (!S_ISREG(facts.st_mode))
        return -EINVAL;
    if (text_file_read_fd(fd, path, SECRET_BYTES_MAX, arena, &text, &error) < 0 ||
        !text_is_valid(text.data, text.len))
        return (size_t)facts.st_size > SECRET_BYTES_MAX ? -EFBIG : -EILSEQ;

    char *value = *ret_value = (char *)text.data;
    if (text_ends_with(value, "\n"))
        value[text.len - (text_ends_with(value, "\r\n") ? 2 : 1)] = '\0';
    return 0;
}

static int secrets_resolve(struct resolver *resolver)
{
    const PbProfile *profile = resolver->profile;

    for (size_t i = 0; i < profile->n_secrets && !resolver->is_inline; i++) {
        const PbProfileSecretsEntry *secret = profile->secrets[i];
        /* The resolved paths end with those of the secrets, in the same order as the secrets. */
        const PbResolvedPath *path =
            resolver->paths->paths[resolver->paths->n_paths - profile->n_secrets + i];
        char *value = NULL;

        int status = secret_read(path->canonical, resolver->arena, &value);
        if (status < 0)
            return error_set(resolver->error, ERROR_SECRET_UNREADABLE, secret->key,
                             strerror(-status));
        if (secret->value->n_hosts > 0 && strpbrk(value, "\r\n") != NULL)
            return error_set(resolver->error, ERROR_SECRET_UNREADABLE, secret->key,
                             "it has more than one line, so it cannot go into a header");
        if (secret->value->n_hosts > 0)
            value = (char *)bound_secrets_add(&resolver->resolved.bound_secrets, secret->key, value,
                                              secret->value, resolver->arena);
        string_list_add(&resolver->resolved.secrets, resolver->arena, "%s=%s", secret->key, value);
    }
    return 0;
}

int resolved_profile_make(struct host_policy *host_policy,
                          const struct isolation_features *features, const PbAssignment *assignment,
                          const PbJob *job, const PbLocalImage *image, struct arena *arena,
                          struct resolved_profile *ret_resolved, struct error *error)
{
    static int (*const parts[])(struct resolver *) = {
        confinement_resolve, paths_resolve, programs_resolve, languages_resolve, shortcuts_resolve,
        layout_resolve,      image_resolve, views_resolve,    secrets_resolve,
    };
    PbProfile *profile = NULL;

    int status = wire_decode(arena, PB_PROFILE, assignment->profile, WIRE_REQUEST, &profile, error);
    if (status == 0 && assignment->profile.len > 0)
        status = rights_validate(profile, "profile", error);

    struct resolver resolver = {
        host_policy,
        features,
        assignment,
        job,
        profile,
        .is_inline = language_inline_mode(job->language) != NULL,
        .arena = arena,
        .error = error,
        .protected_paths = host_policy->protected_paths,
        .roots.arena = arena,
        .resolved = {pb_layout_new(arena), .image = image},
    };
    for (size_t i = 0; status == 0 && i < COUNT_OF(parts); i++)
        status = parts[i](&resolver);
    if (status == 0)
        *ret_resolved = resolver.resolved;
    return status;
}
