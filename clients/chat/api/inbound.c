#include "clients/chat/api/inbound.h"

#include <event2/http.h>

#include "base/text.h"

struct inbound *inbound_new(struct tenant *tenant, Bytes body)
{
    struct arena *arena = arena_new();
    struct inbound *inbound = arena_take(arena, sizeof(*inbound));

    inbound->tenant = tenant;
    inbound->arena = arena;
    inbound->body = bytes_copy(arena, body.len > 0 ? body : bytes_of_text(""));
    inbound->event = pb_chat_event_new(arena);
    return inbound;
}

const char *inbound_header(const struct inbound *inbound, const char *name)
{
    return text_or_empty(evhttp_find_header(inbound->headers, name));
}

void inbound_attach(struct inbound *inbound, char *name, char *handle, bool is_picture)
{
    PbChatEvent *event = inbound->event;

    if (event->n_attachments == ATTACHMENTS_MAX) {
        event->has_too_many_attachments = true;
        return;
    }

    PbChatAttachment *attachment = pb_chat_attachment_new(inbound->arena);
    attachment->name = name;
    attachment->handle = handle;
    attachment->is_picture = is_picture;
    ARENA_APPEND(inbound->arena, event->attachments, event->n_attachments, attachment);
}
