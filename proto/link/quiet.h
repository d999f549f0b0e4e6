/* quiet.h: Opens an NNG socket in such a way that NNG's threads never take a signal meant for the
 * program. */
#pragma once

#include <nng/nng.h>
#include <pthread.h>
#include <signal.h>

/* Opens a socket with all signals blocked, and returns NNG's result. NNG starts its threads with
 * the first socket, and they inherit the signal mask. */
static inline int socket_open_quietly(int (*open_socket)(nng_socket *), nng_socket *ret_socket)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = open_socket(ret_socket);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}
