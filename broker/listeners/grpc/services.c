#include "base/text.h"
#include "broker/listeners/grpc/private.h"
#include "proto/codec/wire.h"

#define HEALTH_CHECK "/grpc.health.v1.Health/Check"
#define HEALTH_WATCH "/grpc.health.v1.Health/Watch"

enum health {
    HEALTH_SERVING = 1,
    HEALTH_NOT_SERVING = 2,
    HEALTH_SERVICE_UNKNOWN = 3,
};

static const struct descriptor_set *descriptor_set_of(struct grpc_listener *listener)
{
    if (listener->descriptors == NULL)
        listener->descriptors = descriptor_set_new();
    return listener->descriptors;
}

/* These messages are gRPC's own, and may have fields that we do not know. Returns NULL if the
 * request was refused. */
static void *request_decode(struct grpc_stream *stream, const MessageType *type, Bytes bytes,
                            struct arena *arena)
{
    void *request = NULL;
    struct error error;

    if (wire_decode(arena, type, bytes, WIRE_REPLY, &request, &error) < 0)
        grpc_refuse(stream, &error);
    return request;
}

bool grpc_path_is_reflection(const char *path)
{
    return text_equal(path, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo") ||
           text_equal(path, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo");
}

static PbReflectedServices *services_list(const struct descriptor_set *descriptors,
                                          struct arena *arena)
{
    const struct string_list *names = descriptor_set_services(descriptors);
    PbReflectedServices *list = pb_reflected_services_new(arena);

    for (size_t i = 0; i < names->count; i++) {
        PbDeclaration *service = pb_declaration_new(arena);

        service->name = names->items[i];
        ARENA_APPEND(arena, list->services, list->n_services, service);
    }
    return list;
}

void grpc_reflect(struct grpc_stream *stream, Bytes request)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct descriptor_set *descriptors = descriptor_set_of(stream->link->listener);
    const PbReflectionRequest *asked =
        request_decode(stream, PB_REFLECTION_REQUEST, request, arena);
    PbReflectionResponse *response = pb_reflection_response_new(arena);
    const char *file = NULL;

    if (asked == NULL)
        return;
    response->host = asked->host;
    response->request = request;
    if (asked->question_case == PB_REFLECTION_REQUEST_QUESTION_LIST_SERVICES)
        response->services = services_list(descriptors, arena);
    else if (asked->question_case == PB_REFLECTION_REQUEST_QUESTION_FILE_NAME)
        file = asked->file_name;
    else if (asked->question_case == PB_REFLECTION_REQUEST_QUESTION_SYMBOL)
        file = descriptor_set_file_of(descriptors, asked->symbol);
    if (file != NULL)
        response->files = descriptor_set_files(descriptors, file, arena);
    if (response->services == NULL && response->files == NULL) {
        response->error = pb_rpc_status_new(arena);
        response->error->code = GRPC_NOT_FOUND;
        response->error->message = "The schema has nothing of that name.";
    }
    grpc_respond(stream, response);
}

bool grpc_path_is_health(const char *path)
{
    return text_equal(path, HEALTH_CHECK) || text_equal(path, HEALTH_WATCH);
}

static void health_send(struct grpc_stream *stream, enum health health)
{
    PbHealthResponse *response = pb_health_response_new(stream->arena);

    response->status = (int32_t)health;
    grpc_respond(stream, response);
}

void grpc_report_health(struct grpc_stream *stream, Bytes request)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct grpc_listener *listener = stream->link->listener;
    const PbHealthRequest *asked = request_decode(stream, PB_HEALTH_REQUEST, request, arena);
    bool is_check = text_equal(stream->path, HEALTH_CHECK);

    if (asked == NULL)
        return;
    if (text_is_empty(asked->service) ||
        string_list_has(descriptor_set_services(descriptor_set_of(listener)), asked->service))
        health_send(stream, listener->is_draining ? HEALTH_NOT_SERVING : HEALTH_SERVING);
    else if (is_check)
        grpc_finish(stream, GRPC_NOT_FOUND, "This broker has no such service.");
    else
        health_send(stream, HEALTH_SERVICE_UNKNOWN);
    if (is_check)
        grpc_finish(stream, GRPC_OK, "");
    else if (!TAKE(stream->is_health_watch, true))
        stream->link->client.health_watch_count++;
}

void grpc_report_draining(struct grpc_stream *stream)
{
    if (!text_equal(stream->path, HEALTH_WATCH))
        return;
    health_send(stream, HEALTH_NOT_SERVING);
    grpc_finish(stream, GRPC_OK, "");
}
