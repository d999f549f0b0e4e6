#include "proto/web/http.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/web/curl.h"

#define REQUESTS_MAX 16384
#define ACTIVE_MAX 64
#define PARTY_SHARE 4
#define BODY_BYTES_MAX (64 * KIB)
#define BEARER_BYTES_MAX 4096
#define LOG_INTERVAL_MS 10000

struct party {
    size_t count;
    size_t active_count;
    char name[];
};

struct transfer {
    TAILQ_ENTRY(transfer) link;
    struct party *party;
    struct arena *arena;
    struct http_request request;
    CURL *handle; /* This is NULL while the request waits in the queue. */
    struct curl_slist *headers;
    Bytes body;
    char *header;
};

TAILQ_HEAD(transfers, transfer);

struct http {
    struct event_base *loop;
    struct curl curl;
    CURLM *multi; /* This is NULL until libcurl has been loaded. */
    struct event *curl_timer;
    struct event *starter;
    struct http_route route;
    CURL *stream; /* This is the handle of an active transfer that has only connected. */

    struct index parties; /* This holds the parties that have requests in progress. */
    struct transfers waiting;
    struct transfers active;
    size_t count;
    size_t active_count;
    int64_t quiet_until_ms;
};

static void transfer_free(struct http *http, struct transfer *transfer)
{
    if (transfer->handle != NULL) {
        http->curl.multi_remove_handle(http->multi, transfer->handle);
        http->curl.easy_cleanup(transfer->handle);
        http->curl.slist_free_all(transfer->headers);
        http->active_count--;
        transfer->party->active_count--;
    }
    TAILQ_REMOVE(transfer->handle != NULL ? &http->active : &http->waiting, transfer, link);
    http->count--;
    if (--transfer->party->count == 0) {
        index_remove(&http->parties, transfer->party->name);
        free(transfer->party);
    }
    free(transfer->body.data);
    arena_free(transfer->arena);
}

static void transfer_end(struct http *http, struct transfer *transfer, const char *failure)
{
    struct http_answer answer = {
        .failure = failure, .body = transfer->body, .header = transfer->header};
    curl_off_t retry_after = 0;

    if (failure == NULL) {
        http->curl.easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &answer.status);
        http->curl.easy_getinfo(transfer->handle, CURLINFO_RETRY_AFTER, &retry_after);
    }
    answer.retry_after_ms = MIN(retry_after, INT32_MAX) * SECOND_MS;
    if (failure == NULL && transfer->request.connects_only)
        http->stream = transfer->handle;
    transfer->request.on_answer(transfer->request.context, &answer);
    if (http->stream != NULL)
        return;
    transfer_free(http, transfer);
    event_active(http->starter, EV_TIMEOUT, 0);
}

static void curl_advance(struct http *http, int fd, int readiness)
{
    const CURLMsg *news;
    int count = 0;

    http->curl.multi_socket_action(http->multi, fd, readiness, &count);
    while ((news = http->curl.multi_info_read(http->multi, &count)) != NULL) {
        struct transfer *transfer = NULL;
        CURLcode code = news->data.result;

        http->curl.easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &transfer);
        transfer_end(http, transfer, code == CURLE_OK ? NULL : http->curl.easy_strerror(code));
    }
}

/* This also handles the timer, whose descriptor of -1 equals CURL_SOCKET_TIMEOUT. */
static void on_ready(int fd, short what, void *context)
{
    curl_advance(context, fd,
                 (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static int on_socket_change(CURL *handle, int fd, int wanted, void *context, void *attached)
{
    struct http *http = context;
    struct event *event = attached;
    short what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);

    loop_forget(&event);
    if (wanted != CURL_POLL_REMOVE)
        http->curl.multi_assign(http->multi, fd, loop_watch(http->loop, fd, what, on_ready, http));
    return 0;
}

static int on_timer_change(CURLM *multi, long delay_ms, void *context)
{
    const struct http *http = context;

    if (delay_ms < 0)
        event_del(http->curl_timer);
    else
        timer_start(http->curl_timer, delay_ms);
    return 0;
}

static size_t on_data(char *data, size_t unit, size_t size, void *context)
{
    struct transfer *transfer = context;
    Bytes *body = &transfer->body;

    if (body->len + size > MAX(transfer->request.answer_bytes_max, BODY_BYTES_MAX))
        return 0;
    body->data = memory_resize(body->data, body->len + size + 1);
    memcpy(body->data + body->len, data, size);
    body->len += size;
    return size;
}

static size_t on_header(char *line, size_t unit, size_t size, void *context)
{
    struct transfer *transfer = context;
    const char *name = transfer->request.wanted_header;
    size_t length = strlen(name);

    if (transfer->header == NULL && size > length && line[length] == ':' &&
        strncasecmp(line, name, length) == 0) {
        char *value = arena_copy(transfer->arena, line + length + 1, size - length - 1);

        value[strcspn(value, "\r\n")] = '\0';
        transfer->header = value + strspn(value, " \t");
    }
    return size;
}

static bool multi_open(struct http *http)
{
    const struct curl *curl = &http->curl;

    if (http->multi != NULL)
        return true;
    if (!curl_load(&http->curl))
        return false;

    http->multi = memory_require(curl->multi_init());

    curl->multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    curl->multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl->multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl->multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    curl->multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, (long)ACTIVE_MAX);
    return true;
}

static void content_set(const struct curl *curl, CURL *handle, struct transfer *transfer)
{
    const struct http_request *request = &transfer->request;

    transfer->headers = curl->slist_append(NULL, "Expect:");
    if (request->verb != NULL)
        curl->easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->verb);
    if (request->body.data != NULL) {
        curl->slist_append(transfer->headers,
                           arena_format(transfer->arena, "Content-Type: %s", request->type));
        curl->easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)request->body.len);
        curl->easy_setopt(handle, CURLOPT_POSTFIELDS, request->body.data);
    }
    if (request->bearer != NULL && request->bearer_header != NULL)
        curl->slist_append(
            transfer->headers,
            arena_format(transfer->arena, "%s: %s", request->bearer_header, request->bearer));
    else if (request->bearer != NULL)
        curl->slist_append(
            transfer->headers,
            arena_format(transfer->arena, "Authorization: Bearer %s", request->bearer));
    curl->easy_setopt(handle, CURLOPT_HTTPHEADER, memory_require(transfer->headers));
}

static void route_set(const struct http *http, CURL *handle, bool connects_only)
{
    const struct curl *curl = &http->curl;

    curl->easy_setopt(handle, CURLOPT_PROXY, text_or_empty(http->route.proxy));
    curl->easy_setopt(handle, CURLOPT_NOPROXY, "");
    if (http->route.ca_file != NULL) {
        curl->easy_setopt(handle, CURLOPT_CAINFO, http->route.ca_file);
        curl->easy_setopt(handle, CURLOPT_CAPATH, (char *)NULL);
        curl->easy_setopt(handle, CURLOPT_PROXY_CAINFO, http->route.ca_file);
    }
    if (connects_only) {
        curl->easy_setopt(handle, CURLOPT_CONNECT_ONLY, 1L);
        curl->easy_setopt(handle, CURLOPT_HTTPPROXYTUNNEL, 1L);
        curl->easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    }
}

static void transfer_start(struct http *http, struct transfer *transfer)
{
    const struct curl *curl = &http->curl;
    CURL *handle = memory_require(curl->easy_init());

    curl->easy_setopt(handle, CURLOPT_URL, transfer->request.url);
    content_set(curl, handle, transfer);
    curl->easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)transfer->request.timeout_ms);
    route_set(http, handle, transfer->request.connects_only);
    if (transfer->request.wanted_header != NULL) {
        curl->easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
        curl->easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
    }
    curl->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_data);
    curl->easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    curl->easy_setopt(handle, CURLOPT_PRIVATE, transfer);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Without this option, a request that times out would block the loop until its DNS lookup
     * returns. */
    curl->easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
#endif

    TAILQ_REMOVE(&http->waiting, transfer, link);
    TAILQ_INSERT_TAIL(&http->active, transfer, link);
    transfer->handle = handle;
    http->active_count++;
    transfer->party->active_count++;
    if (curl->multi_add_handle(http->multi, handle) != CURLM_OK)
        transfer_end(http, transfer, "libcurl cannot start a request");
}

static void on_start_due(int fd, short what, void *context)
{
    struct http *http = context;

    struct transfer *next;

    for (struct transfer *transfer = TAILQ_FIRST(&http->waiting);
         transfer != NULL && http->active_count < ACTIVE_MAX; transfer = next) {
        next = TAILQ_NEXT(transfer, link);
        if (!multi_open(http))
            transfer_end(http, transfer, "the package libcurl4 is not installed");
        else if (transfer->party->active_count < ACTIVE_MAX / PARTY_SHARE)
            transfer_start(http, transfer);
    }
}

bool http_has_room(const struct http *http, const char *party, size_t request_count)
{
    const struct party *known = index_find(&http->parties, party);

    return http->count + request_count <= REQUESTS_MAX &&
           (known != NULL ? known->count : 0) + request_count <= REQUESTS_MAX / PARTY_SHARE;
}

static struct party *party_obtain(struct http *http, const char *name)
{
    struct party *party = index_find(&http->parties, name);

    if (party == NULL) {
        party = memory_new(sizeof(*party) + strlen(name) + 1);
        memcpy(party->name, name, strlen(name) + 1);
        index_add(&http->parties, party->name, party);
    }
    return party;
}

void http_send(struct http *http, const struct http_request *request)
{
    struct arena *arena = arena_new();
    struct transfer *transfer = arena_take(arena, sizeof(*transfer));

    transfer->arena = arena;
    transfer->request = *request;
    transfer->request.url = arena_string(arena, request->url);
    transfer->request.type =
        arena_string(arena, request->type != NULL ? request->type : "application/json");
    if (request->body.data != NULL)
        transfer->request.body = bytes_copy(arena, request->body);
    if (request->bearer != NULL)
        transfer->request.bearer = text_shorten(arena, request->bearer, BEARER_BYTES_MAX);
    TAILQ_INSERT_TAIL(&http->waiting, transfer, link);
    transfer->party = party_obtain(http, request->party);
    transfer->party->count++;
    http->count++;
    event_active(http->starter, EV_TIMEOUT, 0);
}

int http_stream_fd(const struct http *http)
{
    curl_socket_t fd = CURL_SOCKET_BAD;

    http->curl.easy_getinfo(http->stream, CURLINFO_ACTIVESOCKET, &fd);
    return fd;
}

static ssize_t stream_status(CURLcode code, size_t count)
{
    if (code == CURLE_OK)
        return (ssize_t)count;
    return code == CURLE_AGAIN ? -EAGAIN : -EIO;
}

ssize_t http_stream_read(struct http *http, void *buffer, size_t size)
{
    size_t count = 0;
    CURLcode code = http->curl.easy_recv(http->stream, buffer, size, &count);

    return stream_status(code, count);
}

ssize_t http_stream_write(struct http *http, const void *data, size_t size)
{
    size_t count = 0;
    CURLcode code = http->curl.easy_send(http->stream, data, size, &count);

    return stream_status(code, count);
}

void http_set_route(struct http *http, struct http_route route)
{
    http->route = route;
}

bool http_may_log_failure(struct http *http)
{
    if (clock_steady_ms() < http->quiet_until_ms)
        return false;
    http->quiet_until_ms = clock_steady_ms() + LOG_INTERVAL_MS;
    return true;
}

struct http *http_new(struct event_base *loop)
{
    struct http *http = memory_new(sizeof(*http));

    http->loop = loop;
    http->curl_timer = timer_new(loop, on_ready, http);
    http->starter = timer_new(loop, on_start_due, http);
    TAILQ_INIT(&http->waiting);
    TAILQ_INIT(&http->active);
    return http;
}

void http_free(struct http *http)
{
    if (http == NULL)
        return;
    while (http->count > 0)
        transfer_free(http, TAILQ_FIRST(http->active_count > 0 ? &http->active : &http->waiting));
    if (http->multi != NULL)
        http->curl.multi_cleanup(http->multi);
    loop_forget(&http->curl_timer);
    loop_forget(&http->starter);
    free(http);
}
