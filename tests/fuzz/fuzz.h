/* fuzz.h: what the targets share. Each target is one program, run by libFuzzer or by replay.c. */
#pragma once
#include "base/text.h"
#include "proto/codec/wire.h"
#include "proto/message.h"

/* Each target defines this. The arena is freed when it returns. */
void fuzz_one(Bytes input, struct arena *arena);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Stops the program unless the property holds. */
#define REQUIRE(property) ((property) ? (void)0 : property_fail(__FILE__, __LINE__, #property))
_Noreturn void property_fail(const char *file, int line, const char *property);

/* Takes the first line off the input, and returns it without its newline. */
char *input_take_line(Bytes *input, struct arena *arena);

/* Takes a line that names a message type, such as "Job". Any other line picks one by its hash. */
const MessageType *input_take_type(Bytes *input, struct arena *arena);

/* Whether `part` is the type itself, or that of a field at any depth. */
bool type_holds(const MessageType *type, const MessageType *part);

/* Requires that the message arrives unchanged in another process. */
void message_require_sendable(const void *message, enum wire_mode mode);

/* Requires that the error can be shown to a person and sent to a peer. */
void error_require_sound(const struct error *error);

bool messages_equal(const void *left, const void *right);
