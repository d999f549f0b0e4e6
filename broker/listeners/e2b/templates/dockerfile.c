#include "broker/listeners/e2b/templates/dockerfile.h"

#include "base/text.h"
#include "broker/listeners/e2b/core/sandbox.h"
#include "broker/listeners/e2b/core/template.h"

#define STEPS_MAX 1000
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@"

/* As in E2B, a user that a template names is made if it is missing, and may use sudo. Small images
 * have no useradd. */
static const char user_script[] =
    "set -e; id $0 > /dev/null 2>&1 && exit\n"
    "if ! useradd -m -s /bin/bash $0 2> /dev/null; then\n"
    "  id=1000; while grep -q :$id: /etc/passwd /etc/group; do id=$((id + 1)); done\n"
    "  echo \"$0:*:$id:$id::/home/$0:/bin/bash\" >> /etc/passwd; echo \"$0:*:$id:\" >> /etc/group\n"
    "  mkdir -p /home/$0; chown $id:$id /home/$0\n"
    "fi\n"
    "mkdir -p /etc/sudoers.d; echo \"$0 ALL=(ALL:ALL) NOPASSWD: ALL\" >> /etc/sudoers.d/e2b";

struct translation {
    struct arena *arena;
    struct string_list stages; /* These lines unpack the archives, each in a stage of its own. */
    struct string_list lines;
    struct string_list archives;
    const char *user;
    struct error *error;
};

static const char *argument_at(const PbE2bStep *step, size_t position)
{
    return position < step->n_args ? step->args[position] : "";
}

static int plain_check(struct translation *translation, const char *field, const char *word)
{
    if (word[strspn(word, PLAIN_CHARACTERS)] == '\0')
        return 0;
    return error_set(translation->error, ERROR_INVALID_VALUE, field, "has an unusual character",
                     "Use only letters, digits and ._-:/@");
}

/* Returns the text in double quotes. Variables in it are still expanded, unless it `is_literal`. */
static char *quoted(const char *text, bool is_literal, struct arena *arena)
{
    char *result = arena_take(arena, 2 * strlen(text) + sizeof("\"\""));
    char *end = result;

    *end++ = '"';
    for (; *text != '\0'; text++) {
        if (*text == '"' || *text == '\\' || (*text == '$' && is_literal))
            *end++ = '\\';
        *end++ = *text;
    }
    *end = '"';
    return result;
}

/* Adds an instruction in its JSON form, and frees the words. */
static void words_add(struct translation *translation, const char *start, json_t *words)
{
    AUTO_FREE char *text = json_encode_tree(words);

    json_decref(words);
    string_list_add(&translation->lines, translation->arena, "%s %s", start, text);
}

static void user_switch(struct translation *translation, const char *user)
{
    if (!text_equal(TAKE(translation->user, user), user))
        string_list_add(&translation->lines, translation->arena, "USER %s", user);
}

static void user_add(struct translation *translation, const char *user)
{
    bool is_a_name = strchr(user, ':') == NULL && user[strspn(user, "0123456789")] != '\0';

    if (is_a_name && !text_equal(user, "root")) {
        user_switch(translation, "root");
        words_add(translation, "RUN", json_pack("[ssss]", "/bin/sh", "-c", user_script, user));
    }
    user_switch(translation, user);
}

static int user_translate(struct translation *translation, const PbE2bStep *step)
{
    if (plain_check(translation, "user", step->args[0]) < 0)
        return -EINVAL;
    user_add(translation, step->args[0]);
    return 0;
}

/* The arguments are the command, and perhaps its user. */
static int run_translate(struct translation *translation, const PbE2bStep *step)
{
    const char *usual_user = translation->user;
    const char *user = argument_at(step, 1);

    if (plain_check(translation, "user", user) < 0)
        return -EINVAL;
    user_switch(translation, text_is_empty(user) ? usual_user : user);
    words_add(translation, "RUN", json_pack("[sss]", "/bin/bash", "-c", step->args[0]));
    user_switch(translation, usual_user);
    return 0;
}

static int workdir_translate(struct translation *translation, const PbE2bStep *step)
{
    string_list_add(&translation->lines, translation->arena, "WORKDIR %s",
                    quoted(step->args[0], false, translation->arena));
    return 0;
}

/* The arguments are names and values in turn. */
static int env_translate(struct translation *translation, const PbE2bStep *step)
{
    for (size_t i = 0; i < step->n_args; i += 2) {
        if (plain_check(translation, "env", step->args[i]) < 0)
            return -EINVAL;
        string_list_add(&translation->lines, translation->arena, "ENV %s=%s", step->args[i],
                        quoted(argument_at(step, i + 1), false, translation->arena));
    }
    return 0;
}

/* An archive has only what its pattern matched. So this returns the folder where the pattern
 * starts, or NULL if the source is no pattern. */
static char *pattern_folder(const char *source, struct arena *arena)
{
    size_t length = strcspn(source, "*?[{");

    if (source[length] == '\0')
        return NULL;
    while (length > 0 && source[length - 1] != '/')
        length--;
    return arena_format(arena, "/%.*s", (int)length, source);
}

/* The arguments are the source, the destination, and perhaps an owner and a mode. */
static int copy_translate(struct translation *translation, const PbE2bStep *step)
{
    struct arena *arena = translation->arena;
    const char *hash = step->files_hash;
    const char *folder = pattern_folder(step->args[0], arena);
    const char *owner = text_is_empty(argument_at(step, 2)) ? translation->user : step->args[2];
    const char *mode = argument_at(step, 3);

    if (e2b_archive_name_check(hash, translation->error) < 0 ||
        plain_check(translation, "user", owner) < 0 || plain_check(translation, "mode", mode) < 0)
        return -EINVAL;
    if (text_equal(argument_at(step, 1), "~") || text_starts_with(argument_at(step, 1), "~/"))
        return error_set(translation->error, ERROR_INVALID_VALUE, step->args[1],
                         "would be copied to a folder named ~",
                         "Write the home's own path, such as /home/user");
    if (!string_list_has(&translation->archives, hash)) {
        string_list_add(&translation->archives, arena, "%s", hash);
        string_list_add(&translation->stages, arena, "FROM scratch AS files-%.12s\nADD %s /", hash,
                        hash);
    }
    words_add(translation,
              arena_format(arena, "COPY --from=files-%.12s --chown=%s%s%s", hash, owner,
                           text_is_empty(mode) ? "" : " --chmod=", mode),
              json_pack("[ss]", quoted(folder != NULL ? folder : step->args[0], true, arena),
                        quoted(argument_at(step, 1), false, arena)));
    return 0;
}

static const struct {
    const char *type;
    int (*translate)(struct translation *translation, const PbE2bStep *step);
} step_types[] = {
    {"COPY", copy_translate}, {"ENV", env_translate},         {"RUN", run_translate},
    {"USER", user_translate}, {"WORKDIR", workdir_translate},
};

static int step_translate(struct translation *translation, const PbE2bStep *step)
{
    if (text_is_empty(argument_at(step, 0)))
        return error_set(translation->error, ERROR_INVALID_VALUE, "steps",
                         "has a step with no argument", "Leave that step out");
    for (size_t i = 0; i < step->n_args && !text_equal(step->type, "RUN"); i++)
        if (strpbrk(step->args[i], "\r\n") != NULL)
            return error_set(translation->error, ERROR_E2B_UNSUPPORTED,
                             "a line break in any step of a build but RUN");
    for (size_t i = 0; i < COUNT_OF(step_types); i++)
        if (text_equal(step_types[i].type, step->type))
            return step_types[i].translate(translation, step);
    return error_set(translation->error, ERROR_E2B_UNSUPPORTED,
                     arena_format(translation->arena, "the build step %s", step->type));
}

/* A template that is built on another does not inherit its size. */
static void size_add(struct translation *translation, const struct e2b_build *build,
                     bool may_inherit)
{
    if (may_inherit || build->cpu_count != 0 || build->memory_mib != 0)
        string_list_add(&translation->lines, translation->arena,
                        "LABEL " E2B_IMAGE_LABEL_CPUS "=%u " E2B_IMAGE_LABEL_MEMORY "=%u",
                        build->cpu_count, build->memory_mib);
}

int e2b_dockerfile_write(const PbE2bBuild *template, const char *base,
                         const struct e2b_build *build, struct arena *arena, char **ret_text,
                         struct string_list *ret_archives, struct error *error)
{
    struct translation translation = {arena, .user = "", .error = error};
    bool is_on_template = !text_is_empty(template->from_template);

    if (template->n_steps > STEPS_MAX)
        return error_set(error, ERROR_TOO_LARGE, "steps", "1,000", "Join some of them");
    if (plain_check(&translation, "fromImage", base) < 0)
        return -EINVAL;
    string_list_add(&translation.lines, arena, "FROM %s", base);
    user_add(&translation, E2B_LOGIN);
    if (!is_on_template)
        string_list_add(&translation.lines, arena, "WORKDIR /home/" E2B_LOGIN);
    for (size_t i = 0; i < template->n_steps; i++)
        if (step_translate(&translation, template->steps[i]) < 0)
            return -EINVAL;
    size_add(&translation, build, is_on_template);

    *ret_text = arena_format(arena, "%s\n%s\n", string_list_join(&translation.stages, "\n", arena),
                             string_list_join(&translation.lines, "\n", arena));
    *ret_archives = translation.archives;
    return 0;
}
