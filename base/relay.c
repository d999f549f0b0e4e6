#include "base/relay.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/memory.h"

/* The relay stops reading from one side while this many bytes wait to be written to the other. */
#define BACKLOG_BYTES_MAX (64 * KIB)

struct way {
    struct bufferevent *from;
    struct bufferevent *to;
    bool has_ended; /* Nothing more will be read from this side. */
    bool is_done;   /* Everything from this side has also been written to the other. */
};

struct relay {
    struct way ways[2];
    void (*on_done)(void *context);
    void *context;
};

static void way_advance(struct way *way)
{
    struct evbuffer *backlog = bufferevent_get_output(way->to);

    if (!way->is_done)
        evbuffer_add_buffer(backlog, bufferevent_get_input(way->from));
    if (way->has_ended || evbuffer_get_length(backlog) >= BACKLOG_BYTES_MAX)
        bufferevent_disable(way->from, EV_READ);
    else
        bufferevent_enable(way->from, EV_READ);

    if (way->has_ended && !way->is_done && evbuffer_get_length(backlog) == 0) {
        shutdown(bufferevent_getfd(way->to), SHUT_WR);
        way->is_done = true;
    }
}

static void on_progress(struct bufferevent *side, void *context)
{
    struct relay *relay = context;

    way_advance(&relay->ways[0]);
    way_advance(&relay->ways[1]);
    if (relay->ways[0].is_done && relay->ways[1].is_done)
        relay->on_done(relay->context);
}

static void on_socket_event(struct bufferevent *side, short what, void *context)
{
    struct relay *relay = context;
    bool is_writing = (what & BEV_EVENT_WRITING) != 0;
    struct way *way = &relay->ways[(relay->ways[0].from == side) == is_writing];

    way->has_ended = true;
    way->is_done |= is_writing;
    on_progress(side, relay);
}

struct relay *relay_new(struct bufferevent *one, struct bufferevent *other,
                        void (*on_done)(void *context), void *context)
{
    struct relay *relay = memory_new(sizeof(*relay));

    *relay = (struct relay){{{one, other}, {other, one}}, on_done, context};
    for (size_t i = 0; i < COUNT_OF(relay->ways); i++) {
        bufferevent_setcb(relay->ways[i].from, on_progress, on_progress, on_socket_event, relay);
        bufferevent_set_timeouts(relay->ways[i].from, NULL, NULL);
        bufferevent_enable(relay->ways[i].from, EV_WRITE);
        way_advance(&relay->ways[i]);
    }
    return relay;
}

void relay_free(struct relay *relay)
{
    if (relay == NULL)
        return;
    bufferevent_free(relay->ways[0].from);
    bufferevent_free(relay->ways[1].from);
    free(relay);
}
