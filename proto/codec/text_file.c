#include "proto/codec/text_file.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#define MARK_BYTES_MAX 4
#define WHITE_SPACE " \t\r\n"

/* UTF-32's mark comes first, because it starts with that of UTF-16. */
static const struct {
    const char *bytes;
    size_t size;
    const char *encoding;
} marks[] = {
    {"\xff\xfe\0\0", 4, "UTF-32LE"}, {"\0\0\xfe\xff", 4, "UTF-32BE"}, {"\xff\xfe", 2, "UTF-16LE"},
    {"\xfe\xff", 2, "UTF-16BE"},     {"\xef\xbb\xbf", 3, NULL},
};

static int nul_refuse(const char *name, struct error *error)
{
    return error_set(error, ERROR_INVALID_VALUE, name,
                     "has NUL bytes, so it is not text, or is UTF-16 with no byte-order mark",
                     "Save it as UTF-8 text");
}

static int decoder_begin(struct text_decoder *decoder, const char *name, struct evbuffer *from,
                         struct error *error)
{
    char start[MARK_BYTES_MAX];
    size_t size = (size_t)evbuffer_copyout(from, start, sizeof(start));

    decoder->has_begun = true;
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (size < marks[i].size || memcmp(start, marks[i].bytes, marks[i].size) != 0)
            continue;
        evbuffer_drain(from, marks[i].size);
        decoder->converter =
            marks[i].encoding != NULL ? iconv_open("UTF-8", marks[i].encoding) : NULL;
        if ((intptr_t)decoder->converter != -1)
            return 0;
        decoder->converter = NULL;
        return error_set_file(error, "convert", name, -errno);
    }
    return memchr(start, '\0', size) != NULL ? nul_refuse(name, error) : 0;
}

int text_decode(struct text_decoder *decoder, const char *name, struct evbuffer *from, bool is_last,
                struct evbuffer *into, struct error *error)
{
    if (!decoder->has_begun && !is_last && evbuffer_get_length(from) < MARK_BYTES_MAX)
        return 0;
    if (!decoder->has_begun && decoder_begin(decoder, name, from, error) < 0)
        return -EINVAL;
    if (decoder->converter == NULL || evbuffer_get_length(from) == 0)
        return evbuffer_add_buffer(into, from);

    size_t size = evbuffer_get_length(from);
    size_t left = size;
    size_t room = 2 * size;
    AUTO_FREE char *text = memory_new(room);
    char *input = (char *)evbuffer_pullup(from, -1);
    char *output = text;

    if (iconv(decoder->converter, &input, &left, &output, &room) == SIZE_MAX &&
        (errno != EINVAL || is_last))
        return error_set(error, ERROR_INVALID_VALUE, name,
                         "does not keep to the encoding that its byte-order mark names",
                         "Save all of it as UTF-8");
    evbuffer_drain(from, size - left);
    return evbuffer_add(into, text, (size_t)(output - text));
}

void text_decoder_done(struct text_decoder *decoder)
{
    if (decoder->converter != NULL)
        iconv_close(TAKE_POINTER(decoder->converter));
}

static int whole_decode(Bytes bytes, const char *name, struct arena *arena, Bytes *ret_text,
                        struct error *error)
{
    struct evbuffer *from = memory_require(evbuffer_new());
    struct evbuffer *into = memory_require(evbuffer_new());
    struct text_decoder decoder = {0};

    evbuffer_add_reference(from, bytes.data, bytes.len, NULL, NULL);
    int status = text_decode(&decoder, name, from, true, into, error);
    if (status == 0) {
        size_t size = evbuffer_get_length(into);

        *ret_text = bytes_of(arena_take(arena, size + 1), size);
        evbuffer_remove(into, ret_text->data, size);
    }
    text_decoder_done(&decoder);
    evbuffer_free(from);
    evbuffer_free(into);
    return status;
}

int text_file_read_fd(int fd, const char *name, size_t size_max, struct arena *arena,
                      Bytes *ret_text, struct error *error)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    char limit[UNITS_TEXT_SIZE];
    char *bytes = NULL;
    size_t size = 0;

    int status = fd_read_all(fd, scratch, size_max, &bytes, &size);
    if (status == -EFBIG)
        return error_set(error, ERROR_TOO_LARGE, name, units_format_size(size_max, limit),
                         "Check that it is the right file");
    if (status < 0)
        return error_set_file(error, "read", name, status);
    if (whole_decode(bytes_of(bytes, size), name, arena, ret_text, error) < 0)
        return -EINVAL;
    return memchr(ret_text->data, '\0', ret_text->len) != NULL ? nul_refuse(name, error) : 0;
}

int text_file_read(const char *path, size_t size_max, struct arena *arena, Bytes *ret_text,
                   struct error *error)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_set_file(error, "read", path, -errno);
    return text_file_read_fd(fd, path, size_max, arena, ret_text, error);
}

static char *text_trim(const char *text, struct arena *arena)
{
    size_t end = strlen(text += strspn(text, WHITE_SPACE));

    while (end > 0 && strchr(WHITE_SPACE, text[end - 1]) != NULL)
        end--;
    return arena_copy(arena, text, end);
}

/* Detects a line from a .env file. Padding at the end of base64 does not count. */
static bool text_is_assignment(const char *text)
{
    const char *after = text + strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");

    return after > text && after[0] == '=' && after[1] != '=' && after[1] != '\0';
}

int text_file_parse_secret(const char *text, const char *name, struct arena *arena,
                           char **ret_secret, struct error *error)
{
    char *secret = text_trim(text + text_mark_length(text, strlen(text)), arena);
    size_t length = strlen(secret);

    if (length >= 2 && strchr("\"'", secret[0]) != NULL && secret[length - 1] == secret[0]) {
        secret[length - 1] = '\0';
        secret = text_trim(secret + 1, arena);
    }

    /* An empty one is an error, because anyone could sign with an empty secret, and going on with
     * no token could mean acting as the broker's owner. */
    const char *problem = text_is_empty(secret) ? "is empty" : NULL;
    for (const char *at = secret; *at != '\0' && problem == NULL; at++)
        if (!isascii(*at))
            problem = "has a character that is not ASCII, such as a curly quote";
        else if (!isgraph(*at))
            problem = "holds more than one word";
    if (problem == NULL && text_is_assignment(secret))
        problem = "has the form NAME=VALUE";
    if (problem != NULL)
        return error_set(error, ERROR_INVALID_VALUE, name, problem,
                         "Put only the token or secret itself there");
    *ret_secret = secret;
    return 0;
}
