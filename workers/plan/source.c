#include "workers/plan/source.h"

#include <regex.h>

#include "base/memory.h"
#include "base/text.h"
#include "proto/model/job.h"
#include "workers/isolation/view.h"
#include "workers/plan/java.h"

/* Mixed line ends are left alone, since a carriage return may then be meant. */
static Bytes line_ends_convert(Bytes code, struct arena *arena)
{
    Bytes clean = {.data = arena_take_raw(arena, code.len)};

    for (size_t i = 0; i < code.len; i++) {
        if (code.data[i] == '\n' && (i == 0 || code.data[i - 1] != '\r'))
            return code;
        clean.len -= code.data[i] == '\n';
        clean.data[clean.len++] = code.data[i];
    }
    return clean;
}

/* Most languages accept CRLF, but a shell does not. Without its tag, PHP would print the code and
 * succeed. */
static Bytes code_clean(Bytes code, const PbLanguage *language, struct arena *arena)
{
    size_t mark = text_mark_length(code.data, code.len);

    code = bytes_of(code.data + mark, code.len - mark);
    if (text_ends_with(language->source, ".sh") && bytes_contain(code, "\r\n"))
        return line_ends_convert(code, arena);
    if (text_ends_with(language->source, ".php") && !bytes_contain(code, "<?"))
        return bytes_of_text(arena_format(arena, "<?php %.*s", (int)code.len, (char *)code.data));
    return code;
}

static bool language_uses(const PbLanguage *language, const char *word)
{
    for (size_t i = 0; i < language->n_run + language->n_compile; i++)
        if (strstr(i < language->n_run ? language->run[i] : language->compile[i - language->n_run],
                   word) != NULL)
            return true;
    return false;
}

/* Harnesses add an empty `main` to tests, so that they compile. Running that would pass anything.
 */
static bool code_is_rust_test(Bytes code, struct arena *arena)
{
    regex_t real_main;

    if (!bytes_contain(code, "#[test]"))
        return false;
    memory_require(
        regcomp(&real_main,
                "fn\\s+main\\s*\\(\\s*\\)[^{]*\\{(\\s*//[^\n]*\n)*\\s*([^}/[:space:]]|/\\*)",
                REG_EXTENDED | REG_NOSUB) == 0
            ? &real_main
            : NULL);
    bool has_main = regexec(&real_main, arena_copy(arena, code.data, code.len), 0, NULL, 0) == 0;
    regfree(&real_main);
    return !has_main;
}

static const PbFile *sent_file_find(const PbJob *job, const char *name)
{
    for (size_t i = 0; i < job->n_files; i++) {
        const char *path = job->files[i]->path;

        if (text_starts_with(path, SANDBOX_HOME "/"))
            path += strlen(SANDBOX_HOME "/");
        while (text_starts_with(path, "./"))
            path += strlen("./");
        if (text_equal(path, name))
            return job->files[i];
    }
    return NULL;
}

struct source source_prepare(const PbJob *job, const PbLanguage *language, struct arena *arena)
{
    struct source source = {code_clean(job_code(job), language, arena), job->code_name,
                            .main_class = ""};

    source.is_rust_test =
        language_uses(language, RUST_TEST_WORD) && code_is_rust_test(source.code, arena);
    if (language_uses(language, MAIN_CLASS_WORD)) {
        struct java_names java = java_names_find(source.code, arena);

        source.main_class = java.main_class;
        source.name = java.public_type != NULL ? java.public_type : source.name;
    }

    if (text_is_empty(source.name))
        source.name = language->source;
    else if (strchr(basename(source.name), '.') == NULL)
        source.name =
            arena_format(arena, "%s%s", source.name, text_or_empty(strrchr(language->source, '.')));

    /* A file of the same name is not replaced. Java's file must keep its name, so it moves to a
     * folder. */
    if (sent_file_find(job, source.name) != NULL)
        source.name =
            arena_format(arena, "sandgate_%s%s", *source.main_class != '\0' ? "code/" : "",
                         basename(source.name));
    return source;
}
