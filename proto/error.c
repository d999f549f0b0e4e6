#include "proto/error.h"

#include <assert.h>

#include "base/log.h"
#include "base/program.h"
#include "base/text.h"

#define VALUE_BYTES_MAX 300
#define NAMES_MAX 6
#define RETRY_AFTER_MS 500

static const struct entry {
    const char *code;
    const char *category;
    bool retryable;
    const char *message;
    const char *resolution;
} catalogue[] = {
#define X(name, code, category, retryable, message, resolution) \
    [ERROR_##name] = {code, CATEGORY_##category, retryable, message, resolution},
    ERROR_CATALOGUE(X)
#undef X
};

/* Pairs the {names} of a text with values, in the order of first appearance. */
struct bindings {
    const char *names[NAMES_MAX]; /* Each points at an opening brace. */
    size_t count;
    const char *const *values;
};

static const char *binding_value(struct bindings *bindings, const char *name, size_t length)
{
    for (size_t i = 0; i < bindings->count; i++)
        if (strncmp(bindings->names[i], name, length) == 0)
            return bindings->values[i];

    assert(bindings->count < NAMES_MAX && bindings->values[bindings->count] != NULL);
    bindings->names[bindings->count] = name;
    return bindings->values[bindings->count++];
}

static void template_fill(char *text, size_t size, const char *template, struct bindings *bindings)
{
    size_t used = 0;

    while (*template != '\0' && used + 1 < size) {
        if (*template != '{') {
            text[used++] = *template ++;
            continue;
        }
        size_t length = strcspn(template, "}") + 1;
        size_t room = size - used < VALUE_BYTES_MAX ? size - used : VALUE_BYTES_MAX;
        text_copy(text + used, room, binding_value(bindings, template, length));
        used += strlen(text + used);
        template += length;
    }
    text[used] = '\0';
}

void error_fill(struct error *error, enum error_kind kind, const char *const *values)
{
    const struct entry *entry = &catalogue[kind];
    struct bindings bindings = {.names = {"{target}"}, .count = 1, .values = values};
    /* Built aside, because the values may be parts of the error that is being replaced. */
    struct error made = {
        .retryable = entry->retryable,
        .retry_after_ms = entry->retryable ? RETRY_AFTER_MS : 0,
    };

    text_copy(made.code, sizeof(made.code), entry->code);
    text_copy(made.category, sizeof(made.category), entry->category);
    text_copy(made.target, sizeof(made.target), values[0]);
    template_fill(made.message, sizeof(made.message), entry->message, &bindings);
    template_fill(made.resolution, sizeof(made.resolution), entry->resolution, &bindings);
    *error = made;
}

bool error_is(const struct error *error, enum error_kind kind)
{
    return text_equal(error->code, catalogue[kind].code);
}

bool error_is_denial(const struct error *error)
{
    return text_equal(error->category, CATEGORY_DENIED) ||
           text_equal(error->category, CATEGORY_UNAUTHENTICATED);
}

bool error_is_shortage(const struct error *error)
{
    return error->retryable && text_equal(error->category, CATEGORY_EXHAUSTED);
}

int error_exit_code(const struct error *error)
{
    return error_is_denial(error) ? EXIT_DENIED : EXIT_SANDGATE;
}

PbError *error_to_message(const struct error *error, struct arena *arena)
{
    PbError *message = pb_error_new(arena);

    message->code = arena_string(arena, error->code);
    message->category = arena_string(arena, error->category);
    message->target = arena_string(arena, error->target);
    message->message = arena_string(arena, error->message);
    message->resolution = arena_string(arena, error->resolution);
    message->retryable = error->retryable;
    message->retry_after_ms = error->retry_after_ms;
    return message;
}

void error_from_message(struct error *error, const PbError *message)
{
    text_copy(error->code, sizeof(error->code), message->code);
    text_copy(error->category, sizeof(error->category), message->category);
    text_copy(error->target, sizeof(error->target), message->target);
    text_copy(error->message, sizeof(error->message), message->message);
    text_copy(error->resolution, sizeof(error->resolution), message->resolution);
    error->retryable = message->retryable;
    error->retry_after_ms = message->retry_after_ms;
}

void error_log(const struct error *error)
{
    log_line("%s", error->message);
    log_line("%s [%s]", error->resolution, error->code);
}
