/* upload.h: Sends one input stream of a job through Write, one chunk at a time. */
#pragma once
#include "clients/core/connection.h"
#include "clients/core/submission.h"
#include "proto/model/stream.h"

struct upload;

struct upload_settings {
    const char *job_id;   /* This and `input` must outlive the upload. */
    PbOnBehalfOf *person; /* This may be NULL, and must also outlive the upload. */
    enum stream stream;
    const struct input *input;
    /* This is called at the end, and may free the upload. With no error, the broker has all the
     * input that it will accept. */
    void (*on_done)(void *context, const struct error *error);
    void *context;
};

/* Makes an upload, which starts on the next loop iteration. */
struct upload *upload_new(struct connection *connection, const struct upload_settings *settings);

/* Accepts NULL. */
void upload_free(struct upload *upload);

/* Returns how many bytes the broker has received. */
uint64_t upload_offset(const struct upload *upload);
