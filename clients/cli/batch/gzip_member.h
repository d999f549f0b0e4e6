/* gzip_member.h: Converts between a text and one gzip member. A gzip file may be any number of
 * members, so a file that has one for each line is whole after every write. */
#pragma once
#include "proto/message.h"

Bytes gzip_member_pack(Bytes text, struct arena *arena);

/* Returns -EBADMSG unless the member holds exactly `text_size` bytes. */
int gzip_member_unpack(Bytes member, size_t text_size, struct arena *arena, Bytes *ret_text);
