#include "broker/listeners/compat/versions.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/listeners/compat/buffered_run.h"

#define REMEMBERED_MS 300000
#define PROBE_WALL_MS 10000
#define PROBE_SLACK_MS 60000
#define PARTS 3
#define DIGITS "0123456789"

struct version {
    char *language;
    char text[VERSION_TEXT_SIZE];
    int64_t until_ms;
};

/* Caches the versions for one policy. The cache is emptied when the policy changes, since the
 * languages may have changed too. */
struct versions {
    struct index by_language;
    char fingerprint[DIGEST_TEXT_SIZE];
};

struct probe {
    struct exchange *exchange;
    const char *language;
    void (*on_done)(void *context, const struct error *error);
    void *context;
};

struct versions *versions_new(void)
{
    return memory_new(sizeof(struct versions));
}

static void version_free(void *version)
{
    free(((struct version *)version)->language);
    free(version);
}

void versions_free(struct versions *versions)
{
    index_clear(&versions->by_language, version_free);
    free(versions);
}

static struct index *index_of(struct exchange *exchange)
{
    struct versions *versions = *(struct versions **)exchange->route_state;
    const char *fingerprint = exchange->broker->core.authority.policy->fingerprint;

    if (!text_equal(versions->fingerprint, fingerprint))
        index_clear(&versions->by_language, version_free);
    text_copy(versions->fingerprint, sizeof(versions->fingerprint), fingerprint);
    return &versions->by_language;
}

const char *versions_find(struct exchange *exchange, const char *language)
{
    const struct version *version = index_find(index_of(exchange), language);

    return version != NULL && clock_steady_ms() < version->until_ms ? version->text : NULL;
}

static struct version *version_renew(struct exchange *exchange, const char *language)
{
    struct version *version = index_find(index_of(exchange), language);

    if (version == NULL) {
        version = memory_new(sizeof(*version));
        version->language = string_copy(language);
        index_add(index_of(exchange), version->language, version);
    }
    version->text[0] = '\0';
    version->until_ms = clock_steady_ms() + REMEMBERED_MS;
    return version;
}

static int probe_make(void *context, struct arena *arena, PbJob *job, struct error *error)
{
    job->language = arena_string(arena, ((const struct probe *)context)->language);
    job->probe = true;
    job->limits->wall_ms = PROBE_WALL_MS;
    return 0;
}

/* Reads up to three numbers with dots between, and says how many there were. */
static size_t parts_read(const char **text, unsigned parts[PARTS])
{
    size_t count = 0;

    memset(parts, 0, PARTS * sizeof(*parts));
    while (count < PARTS && strspn(*text, DIGITS) > 0) {
        parts[count++] = (unsigned)strtoul(*text, (char **)text, 10);
        if (**text != '.')
            break;
        (*text)++;
    }
    return count;
}

/* Finds the first version number in a program's `--version` output. It is 0.0.0 if there is
 * none. */
static void version_extract(const char *words, char version[VERSION_TEXT_SIZE])
{
    unsigned parts[PARTS];
    size_t count;

    do {
        words += strcspn(words, DIGITS);
        count = parts_read(&words, parts);
    } while (count == 1);
    snprintf(version, VERSION_TEXT_SIZE, "%u.%u.%u", parts[0], parts[1], parts[2]);
}

static void on_probed(void *context, const struct buffered_run_outcome *outcome)
{
    const struct probe *probe = context;

    if (outcome->error != NULL && !error_is(outcome->error, ERROR_LANGUAGE_MISSING)) {
        probe->on_done(probe->context, outcome->error);
        return;
    }

    /* On a busy worker, even this short job can reach a limit. That says nothing about the
     * version. */
    if (outcome->result != NULL && outcome->result->ending_case != PB_RESULT_ENDING_EXIT_CODE) {
        struct error error;

        error_set(&error, ERROR_OVERLOADED, "the time to find a language's version");
        probe->on_done(probe->context, &error);
        return;
    }

    struct version *version = version_renew(probe->exchange, probe->language);
    /* The first line is the program's path. */
    if (outcome->result != NULL)
        version_extract(strchrnul(outcome->result->stdout, '\n'), version->text);
    probe->on_done(probe->context, NULL);
}

void versions_probe(struct exchange *exchange, const char *language,
                    void (*on_done)(void *context, const struct error *error), void *context)
{
    struct probe *probe = arena_take(exchange->arena, sizeof(*probe));

    *probe = (struct probe){exchange, language, on_done, context};
    buffered_run_start(exchange,
                       &(struct buffered_run_order){probe_make, on_probed, probe, PROBE_SLACK_MS});
}

bool version_matches(const char *version, const char *selector)
{
    const char *rest = selector + strspn(selector, "^~>=v ");
    unsigned actual[PARTS];
    unsigned wanted[PARTS];
    size_t same = 0;

    parts_read(&version, actual);

    size_t given = parts_read(&rest, wanted);
    while (same < given && actual[same] == wanted[same])
        same++;
    if (rest[strspn(rest, "xX*.")] != '\0' || (selector[0] == '>' && selector[1] != '='))
        return false;
    if (same == given)
        return true;

    size_t fixed = selector[0] == '>' ? 0 : selector[0] == '^' ? 1 : selector[0] == '~' ? 2 : PARTS;
    return same >= fixed && actual[same] > wanted[same];
}
