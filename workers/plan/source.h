/* source.h: Prepares a job's code for its language: its content, its file's name, and what the
 * commands need to know about it. */
#pragma once
#include "proto/message.h"
#include "proto/schema.h"

#define MAIN_CLASS_WORD "{main_class}"
#define RUST_TEST_WORD "{rust_test}"

struct source {
    Bytes code;
    const char *name;       /* It is relative to the code's folder. */
    const char *main_class; /* This is empty unless the language's commands ask for it. */
    bool is_rust_test;
};

struct source source_prepare(const PbJob *job, const PbLanguage *language, struct arena *arena);
