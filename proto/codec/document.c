#include "proto/codec/document.h"

#include <strings.h>
#include <yaml.h>

#include "base/memory.h"
#include "base/text.h"

#define NESTING_MAX 32
/* These limits count YAML aliases after expansion, so that a few lines cannot expand without
 * bound. */
#define VALUES_MAX 500000
#define TEXT_BYTES_MAX (64 * MIB)

struct bulk {
    size_t values;
    /* This counts the bytes of the scalars and of the path that is kept for each value. */
    size_t text_bytes;
};

struct document {
    json_t *tree;
    json_t *places; /* This maps a key's path to "file:line". */
};

/* This holds the state for reading one file. */
struct reader {
    struct document *document;
    struct arena *arena;
    const char *name;
    const char *text;
    size_t size;
    yaml_parser_t parser;
    yaml_event_t event; /* This is the event that is being handled. */
    /* This maps an anchor's name to [value, count of values, count of text bytes]. */
    json_t *anchors;
    struct bulk bulk;
    struct error *error;
};

static int value_read(struct reader *reader, const char *path, int depth, json_t **ret_value);

struct document *document_new(void)
{
    struct document *document = memory_new(sizeof(*document));

    document->tree = json_object();
    document->places = json_object();
    return document;
}

void document_free(struct document *document)
{
    if (document == NULL)
        return;
    json_decref(document->tree);
    json_decref(document->places);
    free(document);
}

static char *place_of(struct reader *reader, size_t line_index)
{
    return arena_format(reader->arena, "%s:%zu", reader->name, line_index + 1);
}

static int refuse_at(struct reader *reader, size_t line_index, const char *path,
                     const char *problem, const char *cure)
{
    error_set(reader->error, ERROR_CONFIG_INVALID, path, problem, cure);
    return error_locate(reader->error, place_of(reader, line_index));
}

static int refuse(struct reader *reader, const char *path, const char *problem, const char *cure)
{
    return refuse_at(reader, reader->event.start_mark.line, path, problem, cure);
}

static size_t line_index_at(const struct reader *reader, size_t offset)
{
    size_t index = 0;

    for (size_t i = 0; i < offset && i < reader->size; i++)
        index += reader->text[i] == '\n';
    return index;
}

static bool line_is_indented_by_tab(const struct reader *reader, size_t line_index)
{
    size_t at = 0;

    for (size_t line = 0; line < line_index && at < reader->size; at++)
        line += reader->text[at] == '\n';
    while (at < reader->size && reader->text[at] == ' ')
        at++;
    return at < reader->size && reader->text[at] == '\t';
}

static int syntax_report(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem != NULL ? parser->problem : "unreadable";
    const char *cure = "Check the indentation, brackets and quotes there. A * needs quotes.";
    size_t line_index = parser->problem_mark.line;

    if (parser->error == YAML_READER_ERROR) {
        line_index = line_index_at(reader, parser->problem_offset);
        cure = "Save the file as UTF-8, without control characters.";
    } else if (line_is_indented_by_tab(reader, line_index)) {
        problem = "the line is indented with a tab";
        cure = "Indent with spaces.";
    }
    return refuse_at(reader, line_index, "",
                     arena_format(reader->arena, "This is not valid YAML: %s.", problem), cure);
}

/* Detects a no-break space in an unquoted scalar. It looks like a space but is not one to YAML, and
 * it often comes with text that was copied from a web page. */
static bool event_has_bare_no_break_space(const yaml_event_t *event)
{
    return event->type == YAML_SCALAR_EVENT &&
           event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           strstr((const char *)event->data.scalar.value, "\xc2\xa0") != NULL;
}

static int event_next(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return syntax_report(reader);
    if (event_has_bare_no_break_space(&reader->event))
        return refuse(reader, "", "There is a no-break space (U+00A0) here.",
                      "Type an ordinary space, or put quotes around text that needs this one.");
    return 0;
}

static void place_note(struct reader *reader, const char *path)
{
    json_object_set_new_nocheck(
        reader->document->places, path,
        json_string_nocheck(place_of(reader, reader->event.start_mark.line)));
}

static json_t *scalar_convert(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;

    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE) {
        if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
            return json_boolean(strcasecmp(text, "true") == 0);
        if (text_is_empty(text) || text_equal(text, "~") || strcasecmp(text, "null") == 0)
            return json_null();
    }
    return json_stringn_nocheck(text, event->data.scalar.length);
}

static int sequence_fill(struct reader *reader, const char *path, int depth, json_t *array)
{
    for (;;) {
        int status = event_next(reader);
        if (status < 0 || reader->event.type == YAML_SEQUENCE_END_EVENT)
            return status;

        char *item_path = arena_format(reader->arena, "%s[%zu]", path, json_array_size(array));
        json_t *item = NULL;
        place_note(reader, item_path);
        status = value_read(reader, item_path, depth + 1, &item);
        if (status < 0)
            return status;
        json_array_append_new(array, item);
    }
}

/* Handles the merge keys "<<: *anchor" and "<<: [*one, *two]". Earlier sources take precedence. */
static int merge_apply(struct reader *reader, const char *path, json_t *source, json_t *inherited)
{
    size_t count = json_is_array(source) ? json_array_size(source) : 1;

    for (size_t i = 0; i < count; i++) {
        json_t *map = json_is_array(source) ? json_array_get(source, i) : source;
        if (json_object_update_missing(inherited, map) < 0)
            return refuse(reader, path, "Only maps can be merged with '<<'.",
                          "Point it at an anchor on a map.");
    }
    return 0;
}

static int pair_read(struct reader *reader, const char *path, int depth, json_t *object,
                     json_t *inherited)
{
    const yaml_event_t *event = &reader->event;
    if (event->type != YAML_SCALAR_EVENT ||
        !text_is_valid(event->data.scalar.value, event->data.scalar.length))
        return refuse(reader, path, "A key must be plain text.", "Write it as name: value.");

    char *key = arena_string(reader->arena, (const char *)event->data.scalar.value);
    bool is_merge = text_equal(key, "<<") && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    char *key_path = json_path_join(reader->arena, path, key);

    place_note(reader, key_path);
    if (json_object_get(object, key) != NULL) {
        error_set(reader->error, ERROR_DUPLICATE_KEY, key_path);
        return document_locate_error(reader->document, reader->error);
    }

    AUTO_JSON json_t *value = NULL;
    int status = event_next(reader);
    if (status == 0)
        status = value_read(reader, is_merge ? path : key_path, depth + 1, &value);
    if (status < 0)
        return status;
    if (is_merge)
        return merge_apply(reader, path, value, inherited);
    json_object_set_nocheck(object, key, value);
    return 0;
}

static int mapping_fill(struct reader *reader, const char *path, int depth, json_t *object)
{
    AUTO_JSON json_t *inherited = json_object();
    int status;

    while ((status = event_next(reader)) == 0 && reader->event.type != YAML_MAPPING_END_EVENT) {
        status = pair_read(reader, path, depth, object, inherited);
        if (status < 0)
            return status;
    }
    json_object_update_missing(object, inherited);
    return status;
}

static int size_count(struct reader *reader, const char *path, size_t values, size_t text_bytes)
{
    reader->bulk.values += values;
    reader->bulk.text_bytes += strlen(path) + text_bytes;
    if (reader->bulk.text_bytes > TEXT_BYTES_MAX)
        return refuse(reader, path, "The file holds more than 64MiB of text, counting its aliases.",
                      "Make it smaller.");
    if (reader->bulk.values > VALUES_MAX)
        return refuse(reader, path, "The file holds more than 500000 values, counting its aliases.",
                      "Make it smaller.");
    return 0;
}

static int alias_read(struct reader *reader, const char *path, json_t **ret_value)
{
    json_t *anchor =
        json_object_get(reader->anchors, (const char *)reader->event.data.alias.anchor);
    if (anchor == NULL)
        return refuse(reader, path, "This alias has no anchor before it.",
                      "Define the anchor first, or put quotes around text that starts with *.");

    int status = size_count(reader, path, (size_t)json_integer_value(json_array_get(anchor, 1)),
                            (size_t)json_integer_value(json_array_get(anchor, 2)));
    if (status == 0)
        *ret_value = json_deep_copy(json_array_get(anchor, 0));
    return status;
}

static const char *anchor_name(struct reader *reader)
{
    const yaml_event_t *event = &reader->event;
    const yaml_char_t *name = event->data.mapping_start.anchor;

    if (event->type == YAML_SCALAR_EVENT)
        name = event->data.scalar.anchor;
    else if (event->type == YAML_SEQUENCE_START_EVENT)
        name = event->data.sequence_start.anchor;
    return name != NULL ? arena_string(reader->arena, (const char *)name) : NULL;
}

static int value_read(struct reader *reader, const char *path, int depth, json_t **ret_value)
{
    if (depth > NESTING_MAX && (reader->event.type == YAML_SEQUENCE_START_EVENT ||
                                reader->event.type == YAML_MAPPING_START_EVENT))
        return refuse(reader, path, "This is nested more than 32 levels deep.", "Flatten it.");
    if (reader->event.type == YAML_ALIAS_EVENT)
        return alias_read(reader, path, ret_value);

    const char *anchor = anchor_name(reader);
    bool is_scalar = reader->event.type == YAML_SCALAR_EVENT;
    struct bulk before = reader->bulk;
    AUTO_JSON json_t *value = NULL;
    int status = size_count(reader, path, 1, is_scalar ? reader->event.data.scalar.length : 0);
    if (status < 0)
        return status;

    if (is_scalar) {
        value = scalar_convert(&reader->event);
    } else if (reader->event.type == YAML_SEQUENCE_START_EVENT) {
        value = json_array();
        status = sequence_fill(reader, path, depth, value);
    } else {
        value = json_object();
        status = mapping_fill(reader, path, depth, value);
    }
    if (status < 0)
        return status;

    if (anchor != NULL)
        json_object_set_new(reader->anchors, anchor,
                            json_pack("[OII]", value,
                                      (json_int_t)(reader->bulk.values - before.values),
                                      (json_int_t)(reader->bulk.text_bytes - before.text_bytes)));
    *ret_value = TAKE_POINTER(value);
    return 0;
}

/* Skips the events that only mark the start and the end of the stream and its documents. */
static int content_seek(struct reader *reader)
{
    int status;

    do {
        status = event_next(reader);
    } while (status == 0 && (reader->event.type == YAML_STREAM_START_EVENT ||
                             reader->event.type == YAML_DOCUMENT_START_EVENT ||
                             reader->event.type == YAML_DOCUMENT_END_EVENT));
    return status;
}

/* As in Docker Compose, top-level keys that start with "x-" are only a place for anchors. */
static void extensions_remove(json_t *top)
{
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe(top, next, key, value)
    {
        if (text_starts_with(key, "x-"))
            json_object_del(top, key);
    }
}

static int stream_read(struct reader *reader)
{
    AUTO_JSON json_t *top = NULL;
    int status = content_seek(reader);

    if (json_object_get(reader->document->places, "") == NULL)
        place_note(reader, "");
    if (status < 0 || reader->event.type == YAML_STREAM_END_EVENT)
        return status;

    size_t start = reader->event.start_mark.line;
    status = value_read(reader, "", 1, &top);
    if (status < 0)
        return status;
    extensions_remove(top);
    if (!json_is_null(top) && json_object_update_recursive(reader->document->tree, top) < 0)
        return refuse_at(reader, start, "", "The file must be a map of keys to values.",
                         "Start it with 'schema_version: 1'.");

    status = content_seek(reader);
    if (status == 0 && reader->event.type != YAML_STREAM_END_EVENT)
        return refuse(reader, "", "A second YAML document starts here.", "Remove the '---' line.");
    return status;
}

int document_add(struct document *document, const char *name, const char *text, size_t size,
                 struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_JSON json_t *anchors = json_object();
    struct reader reader = {
        .document = document,
        .arena = arena,
        .name = name,
        .text = text,
        .size = size,
        .anchors = anchors,
        .error = error,
    };

    memory_require(yaml_parser_initialize(&reader.parser) ? &reader : NULL);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, size);
    int status = stream_read(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return status;
}

int document_to_message(const struct document *document, struct arena *arena,
                        const MessageType *type, void *ret_message, struct error *error)
{
    if (json_to_message(arena, type, document->tree, JSON_DIALECT_YAML, ret_message, error) < 0)
        return document_locate_error(document, error);
    return 0;
}

int document_locate_error(const struct document *document, struct error *error)
{
    AUTO_FREE char *path = string_copy(error->target);
    size_t length = strlen(path);
    json_t *place;

    /* If the key is missing or came through an alias, the error gives the line of its nearest
     * parent. */
    while ((place = json_object_get(document->places, path)) == NULL && length > 0) {
        while (length > 0 && strchr(".[", path[--length]) == NULL)
            continue;
        path[length] = '\0';
    }
    return error_locate(error, place != NULL ? json_string_value(place) : "the configuration");
}
