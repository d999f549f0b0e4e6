/* tunnel.h: Carries frames and many byte streams over one pair of pipes.
 *
 * A stream copies between a descriptor at one end of the tunnel and a descriptor at the other. Each
 * has its own window, so a slow reader holds up no other stream, and memory is bounded. */
#pragma once
#include <poll.h>

#include "proto/message.h"
#include "workers/launcher/tunnel/frame.h"

struct tunnel;

/* Gets each frame that is not about a stream. Returning false breaks the tunnel. */
typedef bool frame_fn(void *context, enum frame_kind kind, uint32_t id, Bytes payload);

struct tunnel *tunnel_new(frame_fn *on_frame, void *context);

/* Closes every descriptor. Accepts NULL. */
void tunnel_free(struct tunnel *tunnel);

/* Takes the pipes, in place of any earlier ones, and ends the effect of tunnel_mute. */
void tunnel_connect(struct tunnel *tunnel, int in_fd, int out_fd);

/* Queues a frame. */
void tunnel_send(struct tunnel *tunnel, enum frame_kind kind, uint32_t id, const void *payload,
                 size_t size);

/* While the tunnel is muted, frames that are queued later stay in the queue. */
void tunnel_mute(struct tunnel *tunnel, bool is_muted);

/* Sends what is queued, waits up to `timeout_ms` for the tunnel or for the caller's own
 * descriptors, and does what can be done. Returns false once the tunnel is broken. */
bool tunnel_turn(struct tunnel *tunnel, struct pollfd *others, size_t other_count, int timeout_ms);

/* Copies a payload that must have exactly that size. */
bool payload_take(Bytes payload, void *ret_value, size_t size);

/* Makes a stream, which takes the descriptor. It sends what it reads if `reads` is set, and writes
 * up to `write_bytes` of what it gets. */
void stream_add(struct tunnel *tunnel, uint32_t id, int fd, bool reads, uint64_t write_bytes);

/* Ends the stream after the bytes that its pipe holds now. Later bytes are read and dropped. */
void stream_cut(struct tunnel *tunnel, uint32_t id);

/* Closes the stream, and tells the other end. */
void stream_remove(struct tunnel *tunnel, uint32_t id);

enum stream_state {
    STREAM_CLOSED,
    STREAM_OPEN,
    STREAM_BLOCKED, /* It has bytes that its descriptor will not take yet. */
};

enum stream_state stream_state(const struct tunnel *tunnel, uint32_t id);

size_t tunnel_count_connections(const struct tunnel *tunnel);

/* Call this when the other end has been replaced, and knows none of the streams. Connections and
 * inputs are closed, and outputs are read and dropped. */
void tunnel_abandon_streams(struct tunnel *tunnel);
