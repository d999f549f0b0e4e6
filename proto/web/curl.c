#include "proto/web/curl.h"

#include <dlfcn.h>
#include <stdbool.h>

bool curl_load(struct curl *ret_curl)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library != NULL;

#define X(name) is_whole = is_whole && (ret_curl->name = dlsym(library, "curl_" #name)) != NULL;
    CURL_FUNCTIONS(X)
#undef X
    return is_whole && ret_curl->global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}
