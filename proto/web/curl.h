/* curl.h: Loads libcurl when it is first needed. Loading it and its dependencies takes longer than
 * running several jobs, and most policies never need it. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(global_init) X(easy_init) X(easy_cleanup) X(easy_setopt) X(easy_getinfo) X(easy_strerror) \
    X(slist_append) X(slist_free_all) X(multi_init) X(multi_cleanup) X(multi_setopt) \
    X(multi_add_handle) X(multi_remove_handle) X(multi_assign) X(multi_socket_action) \
    X(multi_info_read) X(easy_send) X(easy_recv)
/* clang-format on */

struct curl {
#define X(name) __typeof__(curl_##name) *(name);
    CURL_FUNCTIONS(X)
#undef X
};

/* Loads libcurl, which then stays loaded. Returns false if it is not installed. */
bool curl_load(struct curl *ret_curl);
