/* head.h: Parses the head of a request to an HTTP proxy. This is all of HTTP that the proxy knows:
 * it finds the destination, and what follows the head is passed on unread. */
#pragma once

#include "authz/policy/network.h"
#include "base/arena.h"

#define HEAD_BYTES_MAX (64 * 1024)

struct head {
    struct destination destination;
    /* The head to send on, which asks the server to close after one answer. NULL for CONNECT. */
    const char *rewritten;
};

/* Parses a head, which must end with its empty line. Returns false unless it is a CONNECT or names
 * an http:// URL. It also returns false for lines that a server could read differently from us. */
bool head_parse(const char *text, struct arena *arena, struct head *ret_head);
