#include "clients/chat/bridge/result_text.h"

#include "base/text.h"
#include "clients/chat/bridge/html_table.h"
#include "proto/codec/base64.h"
#include "proto/model/result.h"

#define PICTURES_MAX 10
#define SEARCHED_BYTES_MAX 3000

#define CURLY_HINT \
    " The code has curly quotes, which some keyboards put in. Use straight ones, or a code block."

static void line_add(struct output_buffer *buffer, const char *text)
{
    if (text_is_empty(text))
        return;
    if (buffer->end_size > 0 && buffer->end[buffer->end_size - 1] != '\n')
        output_buffer_add(buffer, bytes_of_text("\n"));
    output_buffer_add(buffer, bytes_of_text(text));
}

/* Returns whether the display is a picture. Kernels may break base64 into lines. */
static bool picture_add(struct interaction *interaction, const PbDisplay *display,
                        struct arena *arena)
{
    static const char *const types[] = {"image/png", "image/jpeg", "image/gif"};

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const char *encoded = text_or_empty(display_format(display, types[i]));
        Bytes picture = {0};

        if (base64_decode(arena,
                          text_replace(encoded, (const char *const[]){"\n", "", NULL}, arena),
                          &picture) < 0 ||
            picture.len == 0)
            continue;
        if (interaction->file_count == PICTURES_MAX || picture.len > FILE_BYTES_MAX) {
            line_add(&interaction->buffer,
                     "[A picture was left out. A reply has at most 10, of 7 MiB each.]");
            return true;
        }

        struct chat_file file = {arena_format(interaction->arena, "picture-%zu.%s",
                                              interaction->file_count + 1,
                                              strchr(types[i], '/') + 1),
                                 bytes_copy(interaction->arena, picture), .is_picture = true};
        ARENA_APPEND(interaction->arena, interaction->files, interaction->file_count, file);
        return true;
    }
    return false;
}

/* IPython's plain text for HTML and the like is only the name of their class. */
static const char *display_text(const PbDisplay *display, struct arena *arena)
{
    static const char *const types[] = {"text/markdown", "application/json", "text/plain",
                                        "text/html", "text/latex"};
    const char *chosen =
        html_table_to_text(text_or_empty(display_format(display, "text/html")), arena);

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const char *text = display_format(display, types[i]);

        if (text != NULL && (chosen == NULL || text_starts_with(chosen, "<IPython.")))
            chosen = text;
    }
    return chosen;
}

static void display_add(struct interaction *interaction, const PbDisplay *display,
                        struct arena *arena)
{
    if (!picture_add(interaction, display, arena))
        line_add(&interaction->buffer, display_text(display, arena));
}

static void cell_add(struct interaction *interaction, const PbCell *cell, struct arena *arena)
{
    for (size_t i = 0; i < cell->n_displays; i++)
        display_add(interaction, cell->displays[i], arena);
    display_add(interaction, cell->value, arena);
    if (cell->exception != NULL)
        line_add(&interaction->buffer, cell->exception->traceback);
}

static const char *verdict_describe(const struct interaction *interaction, const PbResult *result,
                                    struct arena *arena)
{
    if (text_equal(result->verdict, VERDICT_OK))
        return interaction->buffer.size + interaction->file_count > 0 ? "Done."
                                                                      : "Done, with no output.";
    if (text_equal(result->verdict, VERDICT_FAILED) && result->cell != NULL &&
        result->cell->exception != NULL)
        return arena_format(arena, "It raised %s.",
                            text_shorten(arena, result->cell->exception->name, 100));
    if (text_equal(result->verdict, VERDICT_FAILED))
        return arena_format(arena, "It exited with %d.", result->exit_code);
    if (text_equal(result->verdict, VERDICT_SIGNALED))
        return arena_format(arena, "Signal %d ended it.", result->signal);
    if (text_equal(result->verdict, VERDICT_COMPILE_ERROR))
        return "It did not compile.";
    if (text_equal(result->verdict, VERDICT_CANCELLED))
        return "It was cancelled.";
    return arena_format(
        arena, "It reached its %s.",
        text_replace(result->verdict, (const char *const[]){"_", " ", NULL}, arena));
}

static bool curly_quotes_caused_failure(const struct interaction *interaction,
                                        const PbResult *result, struct arena *arena)
{
    return code_has_curly_quotes(interaction->command.code) &&
           !text_equal(result->verdict, VERDICT_OK) &&
           (text_equal(result->verdict, VERDICT_COMPILE_ERROR) ||
            strcasestr(output_buffer_excerpt(&interaction->buffer, SEARCHED_BYTES_MAX, arena),
                       "syntax") != NULL);
}

char *result_describe(struct interaction *interaction, const PbResult *result, struct arena *arena)
{
    if (text_equal(result->verdict, VERDICT_COMPILE_ERROR) && result->compile != NULL) {
        line_add(&interaction->buffer, result->compile->stdout);
        line_add(&interaction->buffer, result->compile->stderr);
    }
    if (result->cell != NULL)
        cell_add(interaction, result->cell, arena);
    return arena_format(arena, "%s%s", verdict_describe(interaction, result, arena),
                        curly_quotes_caused_failure(interaction, result, arena) ? CURLY_HINT : "");
}
