/* Builds the OpenAPI description of our calls from the schema and its comments. */
#include "broker/listeners/common/descriptor_set.h"
#include "broker/listeners/http/routes.h"

struct author {
    struct arena *arena;
    const struct descriptor_set *descriptors;
    json_t *schemas;
    /* Messages that have been referred to, in the order in which they are described. */
    const MessageType **types;
    size_t type_count;
};

static void description_add(struct author *author, json_t *object, const char *symbol)
{
    char *text = arena_string(author->arena, descriptor_set_comment(author->descriptors, symbol));
    char *end = text;

    /* Each line of a comment starts with a space, so removing the newlines leaves one space between
     * lines. */
    for (const char *at = text + (*text == ' '); *at != '\0'; at++)
        if (*at != '\n')
            *end++ = *at;
    if (end > text)
        json_object_set_new(object, "description", json_stringn(text, (size_t)(end - text)));
}

static json_t *reference_to(struct author *author, const MessageType *type)
{
    if (json_object_get(author->schemas, type->short_name) == NULL) {
        json_object_set_new(author->schemas, type->short_name, json_null());
        ARENA_APPEND(author->arena, author->types, author->type_count, type);
    }
    return json_pack("{s:s+}", "$ref", "#/components/schemas/", type->short_name);
}

static json_t *value_describe(struct author *author, const Field *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
        return json_pack("{s:s, s:s}", "type", "integer", "format", "int32");
    case PROTOBUF_C_TYPE_UINT32:
        return json_pack("{s:s, s:i, s:I}", "type", "integer", "minimum", 0, "maximum",
                         (json_int_t)UINT32_MAX);
    case PROTOBUF_C_TYPE_UINT64:
        return json_pack("{s:s, s:s}", "type", "string", "format", "uint64");
    case PROTOBUF_C_TYPE_DOUBLE:
        return json_pack("{s:s, s:s}", "type", "number", "format", "double");
    case PROTOBUF_C_TYPE_BOOL:
        return json_pack("{s:s}", "type", "boolean");
    case PROTOBUF_C_TYPE_STRING:
        return json_pack("{s:s}", "type", "string");
    case PROTOBUF_C_TYPE_BYTES:
        return json_pack("{s:s, s:s}", "type", "string", "contentEncoding", "base64");
    default:
        return reference_to(author, field->descriptor);
    }
}

static json_t *field_describe(struct author *author, const Field *field)
{
    if (field_is_map(field))
        return json_pack(
            "{s:s, s:o}", "type", "object", "additionalProperties",
            value_describe(author, &((const MessageType *)field->descriptor)->fields[1]));
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return json_pack("{s:s, s:o}", "type", "array", "items", value_describe(author, field));
    return value_describe(author, field);
}

static void message_describe(struct author *author, const MessageType *type)
{
    json_t *properties = json_object();
    json_t *schema = json_pack("{s:s, s:o}", "type", "object", "properties", properties);

    description_add(author, schema, type->name);
    for (const Field *field = type->fields; field < type->fields + type->n_fields; field++) {
        json_t *property = field_describe(author, field);

        description_add(author, property,
                        arena_format(author->arena, "%s.%s", type->name, field->name));
        json_object_set_new(properties, field->name, property);
    }
    json_object_set_new(author->schemas, type->short_name, schema);
}

static json_t *content_describe(struct author *author, const char *media_type,
                                const MessageType *type, const char *words)
{
    return json_pack("{s:s, s:{s:{s:o}}}", "description", words, "content", media_type, "schema",
                     reference_to(author, type));
}

static json_t *call_describe(struct author *author, enum call_id id)
{
    const struct call_type *type = call_type_of(id);
    const char *name = strchr(type->name, '/') + 1;
    const char *service = arena_copy(author->arena, type->name, (size_t)(name - 1 - type->name));
    json_t *answer = call_is_streaming(id)
                         ? content_describe(author, "text/event-stream", type->response,
                                            "The data of each event. One that is named 'error' has "
                                            "an Error, and is the last.")
                         : content_describe(author, TYPE_JSON, type->response, "The answer.");
    json_t *operation = json_pack(
        "{s:s++, s:[s], s:o, s:{s:o, s:o}}", "operationId", service, "_", name, "tags", service,
        "requestBody", content_describe(author, TYPE_JSON, type->request, "The request."),
        "responses", "200", answer, "default",
        content_describe(author, TYPE_JSON, PB_ERROR,
                         "A refusal. The status follows from its category."));

    description_add(author, operation,
                    arena_format(author->arena, CALL_PACKAGE "%s.%s", service, name));
    return json_pack("{s:o}", "post", operation);
}

static char *document_write(void)
{
    AUTO(descriptor_set_free) struct descriptor_set *descriptors = descriptor_set_new();
    AUTO_ARENA struct arena *arena = arena_new();
    struct author author = {arena, descriptors, json_object()};
    json_t *paths = json_object();

    /* The workers' calls are last in the list, and are left out of the description. */
    for (enum call_id id = 0; id < CALL_REGISTER; id++)
        json_object_set_new(paths,
                            arena_format(arena, "/" CALL_PACKAGE "%s", call_type_of(id)->name),
                            call_describe(&author, id));
    for (size_t i = 0; i < author.type_count; i++)
        message_describe(&author, author.types[i]);

    AUTO_JSON json_t *document =
        json_pack("{s:s, s:{s:s, s:s}, s:[{s:[]}], s:o}", "openapi", "3.1.0", "info", "title",
                  "Sandgate", "version", SANDGATE_VERSION, "security", "token", "paths", paths);
    json_object_set_new(document, "components",
                        json_pack("{s:o, s:{s:{s:s, s:s}}}", "schemas", author.schemas,
                                  "securitySchemes", "token", "type", "http", "scheme", "bearer"));
    return json_encode_tree(document);
}

void openapi_serve(struct exchange *exchange)
{
    char **document = exchange->route_state;

    if (*document == NULL)
        *document = document_write();
    exchange_reply(exchange, HTTP_OK, TYPE_JSON, bytes_of(*document, strlen(*document)));
}
