/* head.h: Parses the head of a request to an HTTP proxy. This is all of HTTP that the proxy knows:
 * it finds the destination, and what follows the head is passed on unread. */
#pragma once

#include "authz/policy/network.h"
#include "base/arena.h"

#define HEAD_BYTES_MAX (64 * 1024)

struct head {
    struct destination destination;
    /* What to send there in its place, asking it to close after one answer. NULL for CONNECT. */
    const char *rewritten;
};

/* `text` ends with the empty line. Returns false unless it is a CONNECT or names an http:// URL,
 * and for lines that a server could read in another way than we do. */
bool head_parse(const char *text, struct arena *arena, struct head *ret_head);
