#include "workers/egress/head.h"

#include "base/string_list.h"
#include "base/text.h"

#define SCHEME "http://"
#define HTTP_PORT 80

static char *line_take(char **rest)
{
    char *line = text_or_empty(strsep(rest, "\n"));

    if (text_ends_with(line, "\r"))
        line[strlen(line) - 1] = '\0';
    return line;
}

/* Some servers treat a lone carriage return as the end of a line, and would see a header that we
 * did not. */
static bool text_has_lone_return(const char *text)
{
    for (; (text = strchr(text, '\r')) != NULL; text++)
        if (text[1] != '\n')
            return true;
    return false;
}

/* Some servers read "Host :" as "Host:", and join a line that starts with a space to the one before
 * it. */
static bool header_has_plain_name(const char *line)
{
    return line[strcspn(line, ": \t\v\f")] == ':';
}

/* We write these headers ourselves, so that the request names the host that was checked, and the
 * connection serves only one request. */
static bool header_is_replaced(const char *line)
{
    static const char *const starts[] = {"Host:", "Connection:", "Keep-Alive:", "Proxy-"};

    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncasecmp(line, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

bool head_parse(const char *text, struct arena *arena, struct head *ret_head)
{
    char *rest = arena_string(arena, text);
    char *version = line_take(&rest);
    const char *method = strsep(&version, " ");
    const char *target = strsep(&version, " ");
    struct string_list lines = {0};

    *ret_head = (struct head){0};
    if (version == NULL || !text_starts_with(version, "HTTP/1.") || text_has_lone_return(text))
        return false;
    if (text_equal(method, "CONNECT"))
        return destination_parse(target, false, &ret_head->destination) &&
               ret_head->destination.port != 0;
    if (strncasecmp(target, SCHEME, strlen(SCHEME)) != 0)
        return false;

    const char *start = target + strlen(SCHEME);
    const char *authority = arena_copy(arena, start, strcspn(start, "/?"));
    const char *path = start + strlen(authority);
    if (!destination_parse(authority, false, &ret_head->destination))
        return false;
    if (ret_head->destination.port == 0)
        ret_head->destination.port = HTTP_PORT;

    string_list_add(&lines, arena, "%s %s%s %s", method, *path == '/' ? "" : "/", path, version);
    string_list_add(&lines, arena, "Host: %s", authority);
    for (const char *line = line_take(&rest); *line != '\0'; line = line_take(&rest)) {
        if (!header_has_plain_name(line))
            return false;
        if (!header_is_replaced(line))
            string_list_add(&lines, arena, "%s", line);
    }
    string_list_add(&lines, arena, "Connection: close\r\n\r\n");
    ret_head->rewritten = string_list_join(&lines, "\r\n", arena);
    return true;
}
