#include "clients/chat/api/payload.h"

#include <event2/http.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/identifier.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"

json_t *json_from_bytes(Bytes bytes)
{
    struct error unused;
    json_t *tree = NULL;

    return bytes.len > 0 && json_parse((const char *)bytes.data, bytes.len, &tree, &unused) == 0
               ? tree
               : NULL;
}

json_t *json_at(const json_t *tree, const char *path)
{
    size_t length = strcspn(path, ".");

    for (; path[length] != '\0'; length = strcspn(path, ".")) {
        tree = json_object_getn(tree, path, length);
        path += length + 1;
    }
    return json_object_get(tree, path);
}

const char *json_text_at(const json_t *tree, const char *path)
{
    return text_or_empty(json_string_value(json_at(tree, path)));
}

char *json_copy_at(const json_t *tree, const char *path, struct arena *arena)
{
    return arena_string(arena, json_text_at(tree, path));
}

bool json_has(const json_t *tree, const char *path, const char *text)
{
    return text_equal(json_text_at(tree, path), text);
}

int64_t json_count_at(const json_t *tree, const char *path, int64_t maximum)
{
    int64_t value = json_integer_value(json_at(tree, path));

    return MIN(MAX(value, 0), maximum);
}

char *json_to_text(json_t *tree, struct arena *arena)
{
    AUTO_FREE char *text = json_encode_tree(tree);

    json_decref(tree);
    return arena_string(arena, text);
}

struct http_request json_request(const char *url, json_t *tree, struct arena *arena)
{
    struct http_request request = {.url = url, .type = "application/json; charset=utf-8"};

    if (tree != NULL)
        request.body = bytes_of_text(json_to_text(tree, arena));
    return request;
}

struct http_request form_request(const char *url, const char *const *fields, const char *file_field,
                                 const char *file_name, Bytes content, struct arena *arena)
{
    static const char *const escapes[] = {"\"", "%22", "\r", "%0D", "\n", "%0A", "\\", "%5C", NULL};
    struct string_list parts = {0};
    char boundary[IDENTIFIER_SIZE];

    identifier_random(boundary, sizeof(boundary));

    const char *start =
        arena_format(arena, "--%s\r\nContent-Disposition: form-data; name=", boundary);
    for (; *fields != NULL; fields += 2)
        string_list_add(&parts, arena, "%s\"%s\"\r\n\r\n%s\r\n", start, fields[0], fields[1]);
    string_list_add(&parts, arena, "%s\"%s\"; filename=\"%s\"\r\n", start, file_field,
                    text_replace(file_name, escapes, arena));
    string_list_add(&parts, arena, "Content-Type: application/octet-stream\r\n\r\n");

    const char *head = string_list_join(&parts, "", arena);
    const char *tail = arena_format(arena, "\r\n--%s--\r\n", boundary);
    size_t size = strlen(head) + content.len + strlen(tail);
    char *body = arena_take(arena, size + 1);

    stpcpy(mempcpy(stpcpy(body, head), content.data, content.len), tail);
    return (struct http_request){
        .url = url,
        .type = arena_format(arena, "multipart/form-data; boundary=%s", boundary),
        .body = bytes_of(body, size)};
}

char *text_replace(const char *text, const char *const *pairs, struct arena *arena)
{
    AUTO_FREE char *replaced = NULL;
    size_t size = 0;
    FILE *output = memory_require(open_memstream(&replaced, &size));

    while (*text != '\0') {
        const char *const *pair = pairs;

        while (*pair != NULL && !text_starts_with(text, *pair))
            pair += 2;
        if (*pair != NULL)
            fputs(pair[1], output);
        else
            fputc(*text, output);
        text += *pair != NULL ? strlen(*pair) : 1;
    }
    fclose(output);
    return arena_copy(arena, replaced, size);
}

char *url_escape(const char *text, struct arena *arena)
{
    AUTO_FREE char *escaped = memory_require(evhttp_uriencode(text, -1, false));

    return arena_string(arena, escaped);
}

bool url_is_under(const char *url, const char *base)
{
    return text_starts_with(url, base) && url[strlen(base)] == '/';
}
