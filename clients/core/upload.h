/* upload.h: Sends one input stream of a job through Write, one chunk at a time. */
#pragma once
#include "clients/core/connection.h"
#include "clients/core/submission.h"
#include "proto/model/stream.h"

struct upload;

struct upload_settings {
    const char *job_id;   /* This and `input` must outlive the upload. */
    PbOnBehalfOf *person; /* So must this, which may be NULL. */
    enum stream stream;
    const struct input *input;
    /* With no error, the broker has all that it will take. May free the upload. */
    void (*on_done)(void *context, const struct error *error);
    void *context;
};

/* Starts on the loop's next turn. */
struct upload *upload_new(struct connection *connection, const struct upload_settings *settings);

/* Accepts NULL. */
void upload_free(struct upload *upload);

/* How much the broker has. */
uint64_t upload_offset(const struct upload *upload);
