/* certificates.h: Makes a private certificate authority, and a broker's certificate from it. */
#pragma once
#include "base/string_list.h"
#include "proto/error.h"

/* Writes ca.pem, server.pem and server.key in the folder, by running openssl. The authority's own
 * key is thrown away, so it can never sign anything else. */
int certificates_make(const char *folder, const struct string_list *hosts, struct error *error);
