/* members.h: Reads the members of the JSON requests that SandboxFusion's and Piston's clients send.
 * Unknown members are ignored, as they are by those servers. If a member is absent or null, the
 * output argument is left unchanged. */
#pragma once
#include "proto/codec/json.h"
#include "proto/message.h"

/* A request that is being read. After the first error, the other functions do nothing. */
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

/* Each of these takes the member's value, and its name for use in errors. */
void member_bytes(struct members *members, const json_t *value, const char *name, Bytes *ret_bytes);
void member_text(struct members *members, const json_t *value, const char *name, char **ret_text);
void member_texts(struct members *members, const json_t *value, const char *name, char ***ret_texts,
                  size_t *ret_count);

/* Reads the top-level member of that name. If it is above zero, it is multiplied by `scale`,
 * rounded up and stored. */
void member_limit(struct members *members, const char *name, double scale, uint32_t *ret_limit);
