#include "clients/cli/batch/lines.h"

#include <event2/buffer.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "clients/cli/batch/source.h"
#include "clients/cli/batch/splitter.h"

/* A file's layout is chosen from at most this many bytes at its start. */
#define START_BYTES_MAX 4096

enum layout {
    LAYOUT_UNKNOWN,
    LAYOUT_LINES,
    LAYOUT_ENTRIES,
};

struct lines {
    struct source *source;
    struct evbuffer *buffer;
    const char *name;
    enum layout layout;
    struct splitter splitter;
    size_t searched; /* This many bytes of the buffer are known not to end a line. */
    size_t given;    /* This many bytes of the buffer were returned as the latest line. */
    size_t number;
    bool is_skipping;
    bool has_ended;
};

struct lines *lines_new(int fd, const char *name)
{
    struct lines *lines = memory_new(sizeof(*lines));

    lines->source = source_new(fd, name);
    lines->name = name;
    lines->buffer = memory_require(evbuffer_new());
    return lines;
}

void lines_free(struct lines *lines)
{
    if (lines == NULL)
        return;

    source_free(lines->source);
    evbuffer_free(lines->buffer);
    free(lines);
}

/* The file holds entries if it starts with "[", or with a line that is only "{". */
static enum layout layout_find(const struct lines *lines)
{
    char start[START_BYTES_MAX + 1] = "";
    bool is_all = evbuffer_copyout(lines->buffer, start, START_BYTES_MAX) == START_BYTES_MAX ||
                  lines->has_ended;
    const char *first = start + strspn(start, " \t\r\n");
    const char *next = *first == '{' ? first + 1 + strspn(first + 1, " \t\r") : first;

    if (*first == '[' || (*first == '{' && *next == '\n'))
        return LAYOUT_ENTRIES;
    return *next != '\0' || is_all ? LAYOUT_LINES : LAYOUT_UNKNOWN;
}

/* Drops what comes before the next entry, and returns the position of its last byte, or -1. */
static ssize_t entry_end_find(struct lines *lines)
{
    char bytes[START_BYTES_MAX];
    size_t at = lines->searched;
    size_t dropped = 0;
    enum split split = SPLIT_BETWEEN;

    while (split != SPLIT_LAST && at < evbuffer_get_length(lines->buffer)) {
        struct evbuffer_ptr from;

        evbuffer_ptr_set(lines->buffer, &from, at, EVBUFFER_PTR_SET);
        ssize_t size = evbuffer_copyout_from(lines->buffer, &from, bytes, sizeof(bytes));
        for (ssize_t i = 0; i < size && split != SPLIT_LAST; i++, at++)
            dropped += (split = splitter_add(&lines->splitter, bytes[i])) == SPLIT_BETWEEN;
    }
    evbuffer_drain(lines->buffer, dropped);
    return split == SPLIT_LAST ? (ssize_t)(at - dropped) - 1 : -1;
}

static ssize_t line_end_find(struct lines *lines)
{
    struct evbuffer_ptr from;

    if (lines->layout == LAYOUT_UNKNOWN) {
        lines->layout = layout_find(lines);
        lines->searched = 0;
    }
    if (lines->layout != LAYOUT_LINES)
        return lines->layout == LAYOUT_ENTRIES ? entry_end_find(lines) : -1;
    evbuffer_ptr_set(lines->buffer, &from, lines->searched, EVBUFFER_PTR_SET);
    return evbuffer_search(lines->buffer, "\n", 1, &from).pos;
}

/* Reads until the buffer starts with a whole line, and gives its length with its newline. */
static int line_await(struct lines *lines, size_t *ret_length, struct error *error)
{
    for (;;) {
        ssize_t end = line_end_find(lines);
        size_t length = evbuffer_get_length(lines->buffer);

        if (end < 0 && lines->has_ended && lines->splitter.is_in_array)
            return error_set(error, ERROR_INVALID_VALUE, lines->name,
                             "is a JSON array that is cut short, or has unbalanced brackets",
                             "Make it again, and add --resume");
        if (end >= 0 || lines->has_ended) {
            *ret_length = end >= 0 ? (size_t)end + 1 : length;
            return *ret_length > 0 || lines->is_skipping ? 0 : -ENODATA;
        }
        lines->is_skipping |= length > LINE_BYTES_MAX;
        if (lines->is_skipping)
            evbuffer_drain(lines->buffer, length);
        lines->searched = lines->is_skipping ? 0 : length;

        int status = source_read(lines->source, lines->buffer, error);
        lines->has_ended = status == -ENODATA;
        if (status < 0 && !lines->has_ended)
            return status;
    }
}

static bool line_is_blank(Bytes line)
{
    for (size_t i = 0; i < line.len; i++)
        if (line.data[i] != ' ' && line.data[i] != '\t' && line.data[i] != '\r' &&
            line.data[i] != '\n')
            return false;
    return true;
}

int lines_next(struct lines *lines, Bytes *ret_line, struct error *error)
{
    Bytes line;

    do {
        evbuffer_drain(lines->buffer, TAKE(lines->given, 0));
        int status = line_await(lines, &lines->given, error);
        if (status < 0)
            return status;

        lines->searched = 0;
        lines->number++;
        if (TAKE(lines->is_skipping, false)) {
            error_set(error, ERROR_TOO_LARGE, "line", "256MiB",
                      "Split its cases among several jobs, or send its data with 'sandgate run "
                      "--file'");
            return -EMSGSIZE;
        }

        /* A byte-order mark is skipped on every line, because concatenated files have one in the
         * middle. */
        const uint8_t *start = evbuffer_pullup(lines->buffer, (ssize_t)lines->given);
        size_t mark = text_mark_length(start, lines->given);
        line = bytes_of(start + mark, lines->given - mark);
    } while (line_is_blank(line));

    *ret_line = line;
    return 0;
}

size_t lines_number(const struct lines *lines)
{
    return lines->number;
}

const char *lines_unit(const struct lines *lines)
{
    return lines->layout == LAYOUT_ENTRIES ? "entry" : "line";
}

size_t lines_count(int fd)
{
    off_t start = lseek(fd, 0, SEEK_CUR);
    struct stat facts;
    size_t count = 0;
    Bytes line;
    int status;

    if (start < 0 || fstat(fd, &facts) < 0 || !S_ISREG(facts.st_mode))
        return 0;

    struct lines *lines = lines_new(fd, "");
    struct error ignored;
    while ((status = lines_next(lines, &line, &ignored)) == 0 || status == -EMSGSIZE)
        count++;
    lines_free(lines);
    lseek(fd, start, SEEK_SET);
    return count;
}
