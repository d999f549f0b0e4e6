/* Serves Sandgate's own calls, such as POST /sandgate.v1.Jobs/Run. The answer is JSON or protobuf,
 * as the request was. */
#include "broker/listeners/http/routes.h"
#include "proto/codec/wire.h"

#define TYPE_PROTOBUF "application/x-protobuf"

static bool body_is_protobuf(const struct exchange *exchange)
{
    return exchange_has_type(exchange, TYPE_PROTOBUF) ||
           exchange_has_type(exchange, "application/protobuf");
}

static bool answer_is_stream(const struct exchange *exchange)
{
    struct error unused;
    enum call_id id;

    return call_id_find(exchange->path + 1, &id, &unused) == 0 && call_is_streaming(id);
}

/* An empty body is an empty request, as it is in protobuf. */
static int json_body_decode(void *context, Bytes body, const MessageType *type, struct arena *arena,
                            void *ret_request, struct error *error)
{
    Bytes text = body.len > 0 ? body : bytes_of("{}", 2);

    int status = json_decode(arena, type, (const char *)text.data, text.len, ret_request, error);
    exchange_drop_body(context);
    return status;
}

static int protobuf_body_decode(void *context, Bytes body, const MessageType *type,
                                struct arena *arena, void *ret_request, struct error *error)
{
    int status = wire_decode(arena, type, body, WIRE_REQUEST, ret_request, error);

    exchange_drop_body(context);
    return status;
}

static void on_answer(void *context, const void *response, const struct error *error)
{
    struct exchange *exchange = context;
    struct error overflow;

    if (error == NULL && client_room_check(&exchange->link->client, response, &overflow) < 0)
        error = &overflow;

    const void *message = error != NULL ? error_to_message(error, exchange->arena) : response;

    if (exchange->is_streaming || (error == NULL && answer_is_stream(exchange))) {
        exchange_send_event(exchange, error != NULL ? "error" : NULL, message);
        exchange_end_events(exchange);
        return;
    }

    int status = error != NULL ? exchange_note_error(exchange, error) : HTTP_OK;
    if (body_is_protobuf(exchange))
        exchange_reply(exchange, status, TYPE_PROTOBUF, message_pack(exchange->arena, message));
    else
        exchange_reply_json(exchange, status, json_from_message(message));
}

static bool on_emitted(void *exchange, const void *response)
{
    return exchange_send_event(exchange, NULL, response);
}

void calls_serve(struct exchange *exchange)
{
    struct origin origin = {
        .answer = on_answer,
        .emit = on_emitted,
        .decode = body_is_protobuf(exchange) ? protobuf_body_decode : json_body_decode,
        .context = exchange,
    };

    exchange_call(exchange, origin, exchange->path + 1, exchange_body(exchange));
}
