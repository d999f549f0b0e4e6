/* If a connection closes between two pieces of one message, NNG 1.5 asks for the next piece with an
 * aio that it has stopped. That is dropped without a callback, so the thread that frees connections
 * waits for ever, and no later one is freed or dialled again. These definitions take NNG's own
 * place in our programs, and fail such a transfer.
 *
 * They have no effect if the library binds its own calls when it is linked. */
#include <dlfcn.h>
#include <nng/nng.h>

#if NNG_MAJOR_VERSION == 1 && NNG_MINOR_VERSION < 6
typedef void transfer_fn(nng_stream *stream, nng_aio *aio);

static transfer_fn *real_send;
static transfer_fn *real_receive;

__attribute__((constructor)) static void real_functions_find(void)
{
    real_send = (transfer_fn *)dlsym(RTLD_NEXT, "nng_stream_send");
    real_receive = (transfer_fn *)dlsym(RTLD_NEXT, "nng_stream_recv");
}

/* Only a dropped transfer has this result here: the caller holds the lock that cancelling takes,
 * and one that was begun before the close ends with NNG_ECLOSED. */
static void dropped_fail(nng_aio *aio)
{
    if (nng_aio_result(aio) == NNG_ECANCELED)
        nng_aio_finish(aio, NNG_ECLOSED);
}

__attribute__((visibility("default"))) void nng_stream_send(nng_stream *stream, nng_aio *aio)
{
    real_send(stream, aio);
    dropped_fail(aio);
}

__attribute__((visibility("default"))) void nng_stream_recv(nng_stream *stream, nng_aio *aio)
{
    real_receive(stream, aio);
    dropped_fail(aio);
}
#endif
