/* cleanup.h: These macros tie ownership to a scope. An AUTO_ variable is released when its scope
 * ends, and TAKE_ moves its value to a new owner. */
#pragma once
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Gives the structure of that type whose `member` is at `pointer`. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

static inline void fd_release(int *fd)
{
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
}

static inline void pointer_release(void *address)
{
    free(*(void **)address);
}

#define AUTO_FD __attribute__((cleanup(fd_release)))
#define AUTO_FREE __attribute__((cleanup(pointer_release)))

/* DEFINE_RELEASE(T *, T_free) lets a variable be declared with AUTO(T_free). The function must
 * accept NULL. */
#define DEFINE_RELEASE(type, function)                               \
    static inline void function##_on_exit(__typeof__(type) *address) \
    {                                                                \
        function(*address);                                          \
    }
#define AUTO(function) __attribute__((cleanup(function##_on_exit)))

#define TAKE(variable, empty)                     \
    ({                                            \
        __typeof__(variable) taken_ = (variable); \
        (variable) = (empty);                     \
        taken_;                                   \
    })
#define TAKE_FD(fd) TAKE(fd, -1)
#define TAKE_POINTER(pointer) TAKE(pointer, NULL)
