/* server.h: This is an MCP server on standard input and output, whose tools work in one held
 * sandbox. It is an ordinary client of its broker, and decides nothing about who may do what. */
#pragma once
#include <sys/queue.h>

#include "clients/core/connection.h"
#include "clients/mcp/transport.h"

struct mcp_server {
    struct connection *connection;
    char *sandbox;
    char *profile; /* Empty if none was named. */
    char *image;   /* The same. */
    bool owns_sandbox;

    struct mcp_transport *transport;
    bool is_initialized; /* By the handshake of the revisions that have one. */
    bool has_used_sandbox;
    bool is_ending;
    int interrupt; /* The signal that came, or 0. */
    TAILQ_HEAD(, mcp_request) requests;
    size_t request_count;
    TAILQ_HEAD(, mcp_job) jobs; /* Oldest first. */
    size_t job_count;
};

/* Serves until the input ends or `interrupt_fd` is readable. Then it ends its jobs, and releases
 * the sandbox if it is its own. The first group of members must be set, and the rest zero. */
void mcp_server_run(struct mcp_server *server, int interrupt_fd);
