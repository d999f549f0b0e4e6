/* members.h: Reads the members of the JSON requests that SandboxFusion's and Piston's clients send.
 * As there, unknown members are ignored. A member that is absent or null leaves its output as it
 * was. */
#pragma once
#include "proto/codec/json.h"
#include "proto/message.h"

/* A request being read. After the first mistake, nothing more is. */
struct members {
    json_t *object;
    struct arena *arena;
    struct error *error;
    int status;
};

/* The caller owns `object` afterwards, even on failure. */
int members_parse(struct members *members, Bytes body);

void members_reject(struct members *members, const char *name, const char *problem,
                    const char *cure);

/* Each takes the member's value, and its name for errors. */
void member_bytes(struct members *members, const json_t *value, const char *name, Bytes *ret_bytes);
void member_text(struct members *members, const json_t *value, const char *name, char **ret_text);
void member_texts(struct members *members, const json_t *value, const char *name, char ***ret_texts,
                  size_t *ret_count);

/* The top-level member of that name, times `scale` and rounded up, if it is above zero. */
void member_limit(struct members *members, const char *name, double scale, uint32_t *ret_limit);
