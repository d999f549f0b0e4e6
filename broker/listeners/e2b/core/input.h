/* input.h: Reads a request's query and its JSON. */
#pragma once
#include "broker/listeners/e2b/core/request.h"

/* Undoes percent-encoding. Bytes that are not text become U+FFFD. */
char *e2b_unescape(const char *text, bool plus_is_space, struct arena *arena);

/* Refuses a query that is not text, since a path in it would come to name another file. */
int e2b_query_check(const struct e2b_request *request, struct error *error);

/* Takes the next NAME=VALUE from a query, which it changes. Returns false at the end. */
bool e2b_query_next(char **rest, struct arena *arena, char **ret_name, char **ret_value);

/* Returns a parameter of the request's query, or "". The values of a repeated one are joined by
 * commas. */
char *e2b_query(const struct e2b_request *request, const char *name);

/* Returns a parameter that is a count, or `usual` if it is missing or malformed. */
uint32_t e2b_query_count(const struct e2b_request *request, const char *name, uint32_t usual);

/* Returns the largest body, or frame, that a request may have, unless it is an upload. */
size_t e2b_message_bytes_max(const struct e2b_request *request);

/* Decodes all of request->input. An empty body is an empty message. */
int e2b_body_take(struct e2b_request *request, const MessageType *type, void *ret_message,
                  struct error *error);

/* Decodes the first frame in request->input. Returns -EAGAIN if more of it may still come, and then
 * gives the size that is needed. */
int e2b_frame_take(struct e2b_request *request, const MessageType *type, struct arena *arena,
                   void *ret_message, size_t *ret_needed_bytes, struct error *error);

/* Turns an SDK's path into one for a file call, where a relative path starts at the home. */
char *e2b_path(char *path);
