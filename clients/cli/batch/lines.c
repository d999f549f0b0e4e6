#include "clients/cli/batch/lines.h"

#include <event2/buffer.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "clients/cli/batch/source.h"

struct lines {
    struct source *source;
    struct evbuffer *buffer;
    size_t searched; /* This many bytes of the buffer are known to have no newline. */
    size_t given;    /* This many bytes of the buffer were returned as the latest line. */
    size_t number;
    bool is_skipping;
    bool has_ended;
};

struct lines *lines_new(int fd)
{
    struct lines *lines = memory_new(sizeof(*lines));

    lines->source = source_new(fd);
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

/* Reads until the buffer starts with a whole line, and gives its length with its newline. */
static int line_await(struct lines *lines, size_t *ret_length)
{
    for (;;) {
        size_t length = evbuffer_get_length(lines->buffer);
        struct evbuffer_ptr from;

        evbuffer_ptr_set(lines->buffer, &from, lines->searched, EVBUFFER_PTR_SET);
        ssize_t end = evbuffer_search(lines->buffer, "\n", 1, &from).pos;
        if (end >= 0 || lines->has_ended) {
            *ret_length = end >= 0 ? (size_t)end + 1 : length;
            return *ret_length > 0 || lines->is_skipping ? 0 : -ENODATA;
        }
        lines->is_skipping |= length > LINE_BYTES_MAX;
        if (lines->is_skipping)
            evbuffer_drain(lines->buffer, length);
        lines->searched = lines->is_skipping ? 0 : length;

        int status = source_read(lines->source, lines->buffer);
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

int lines_next(struct lines *lines, Bytes *ret_line)
{
    Bytes line;

    do {
        evbuffer_drain(lines->buffer, TAKE(lines->given, 0));
        int status = line_await(lines, &lines->given);
        if (status < 0)
            return status;

        lines->searched = 0;
        lines->number++;
        if (TAKE(lines->is_skipping, false))
            return -EMSGSIZE;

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

size_t lines_count(int fd)
{
    off_t start = lseek(fd, 0, SEEK_CUR);
    struct stat facts;
    size_t count = 0;
    Bytes line;
    int status;

    if (start < 0 || fstat(fd, &facts) < 0 || !S_ISREG(facts.st_mode))
        return 0;

    struct lines *lines = lines_new(fd);
    while ((status = lines_next(lines, &line)) == 0 || status == -EMSGSIZE)
        count++;
    lines_free(lines);
    lseek(fd, start, SEEK_SET);
    return count;
}
