#include "clients/cli/batch/markup.h"

#include "base/text.h"
#include "proto/model/result.h"
#include "proto/model/stream.h"

static void part_write(FILE *file, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)text[i];
        /* XML cannot represent U+FFFE, U+FFFF or most control characters. */
        bool is_noncharacter = text_starts_with(text + i, "\xef\xbf\xbe") ||
                               text_starts_with(text + i, "\xef\xbf\xbf");

        if (strchr("<>&\"'\r", byte) != NULL)
            fprintf(file, "&#%u;", byte);
        else if (is_noncharacter || (byte < ' ' && byte != '\n' && byte != '\t'))
            fputs("\xef\xbf\xbd", file);
        else
            fputc(byte, file);
        i += is_noncharacter ? 2 : 0;
    }
}

void markup_write(FILE *file, const char *text)
{
    size_t length = strlen(text);

    if (length <= MARKUP_TEXT_BYTES) {
        part_write(file, text, length);
        return;
    }

    size_t head = text_whole_length(text, MARKUP_TEXT_BYTES / 2);
    size_t tail = text_whole_length(text, length - MARKUP_TEXT_BYTES / 2);

    part_write(file, text, head);
    fprintf(file, "\n[%zu bytes left out]\n", tail - head);
    part_write(file, text + tail, length - tail);
}

char *markup_name(const PbResult *result, struct arena *arena)
{
    return text_is_empty(result->id) ? arena_format(arena, "line %u", result->line) : result->id;
}

char *markup_reason(const PbResult *result, struct arena *arena)
{
    if (result->error != NULL)
        return arena_format(arena, "%s: %s", result->verdict, result->error->message);
    for (size_t i = 0; i < result->n_cases && !text_is_empty(result->message); i++)
        if (!text_equal(result->cases[i]->verdict, VERDICT_OK))
            return arena_format(arena, "%s: %u of %u cases passed. Case %zu: %s", result->verdict,
                                result->passed, result->total, i + 1, result->message);
    if (!text_is_empty(result->message))
        return arena_format(arena, "%s: %s", result->verdict, result->message);
    if (result->n_cases > 0)
        return arena_format(arena, "%s: %u of %u cases passed", result->verdict, result->passed,
                            result->total);
    if (result->ending_case == PB_RESULT_ENDING_EXIT_CODE)
        return arena_format(arena, "%s: exit code %d", result->verdict, result->exit_code);
    return result->ending_case != 0
               ? arena_format(arena, "%s: signal %d", result->verdict, result->signal)
               : result->verdict;
}

const char *markup_output(const PbResult *result, enum stream stream)
{
    const PbStage *stage =
        text_equal(result->verdict, VERDICT_COMPILE_ERROR) ? result->compile : NULL;

    for (size_t i = 0; stage == NULL && i < result->n_cases; i++)
        if (!text_equal(result->cases[i]->verdict, VERDICT_OK))
            stage = result->cases[i];

    if (stage != NULL)
        return stream == STREAM_STDOUT ? stage->stdout : stage->stderr;
    return stream == STREAM_STDOUT ? result->stdout : result->stderr;
}
