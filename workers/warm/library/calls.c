#include "workers/warm/library/calls.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workers/warm/library/cpython.h"
#include "workers/warm/library/machine.h"

#define LOG_BYTES 0x1000000
#define DRAW_BYTES_MAX 4096

/* The build also compiles this file in the ordinary way, only to get the compiler's warnings. That
 * copy must not replace the C library's functions. */
#if __STDC_HOSTED__
#define SYMBOL(name) "unused_" #name
#else
#define SYMBOL(name) #name
/* A program that is not Python may lack these, and must still load the library to be refused. */
#pragma weak dlsym
#pragma weak dladdr
#endif
#define REPLACE(name, function)                                \
    __typeof__(function) replaced_##name __asm__(SYMBOL(name)) \
        __attribute__((alias(#function), visibility("default")))
#define ORIGINAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* This is a global, because the functions that we replace have no context argument. */
static struct {
    char *records;
    size_t size;
    bool is_on;
    bool includes_draws;
    bool excuses_listing;
} calls;

/* Turns the result of a system call into that of a function of the C library. */
static long result_of(long answer)
{
    if (answer >= 0 || answer < -4095)
        return answer;
    errno = (int)-answer;
    return -1;
}

bool calls_start(void)
{
    long address = calls.records != NULL
                       ? (long)calls.records
                       : SYSTEM_CALL(SYS_mmap, 0, LOG_BYTES, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    calls.records = address < 0 ? NULL : (char *)address;
    calls.size = 0;
    return calls.is_on = address >= 0;
}

const char *calls_stop(size_t *ret_size)
{
    calls.is_on = false;
    *ret_size = calls.size;
    return calls.size <= LOG_BYTES ? calls.records : NULL;
}

void calls_free(void)
{
    SYSTEM_CALL(SYS_munmap, (long)calls.records, LOG_BYTES);
    calls.records = NULL;
}

void calls_include_draws(void)
{
    calls.includes_draws = true;
}

void calls_excuse_listing(void)
{
    calls.excuses_listing = true;
}

/* Several threads may call this at once. */
static void record_add(enum call_kind kind, const char *text)
{
    if (!calls.is_on)
        return;

    size_t size = strlen(text) + 2;
    size_t offset = __atomic_fetch_add(&calls.size, size, __ATOMIC_RELAXED);
    if (offset + size <= LOG_BYTES) {
        calls.records[offset] = (char)kind;
        memcpy(calls.records + offset + 1, text, size - 1);
    }
}

/* A path that is relative to an open folder is left out, because that folder was recorded when it
 * was opened. */
static void path_record(enum call_kind kind, int folder_fd, const char *path, long answer)
{
    if (calls.is_on && (answer >= 0 || answer == -ENOENT) && path != NULL && path[0] != '\0' &&
        (folder_fd == AT_FDCWD || path[0] == '/'))
        record_add(answer < 0 ? CALL_MISSED : kind, path);
}

/* The functions below look at files. */

static int logged_fstatat(int folder_fd, const char *path, void *facts, int flags)
{
    long answer = SYSTEM_CALL(SYS_newfstatat, folder_fd, (long)path, (long)facts, flags);

    path_record(CALL_FOUND, folder_fd, path, answer);
    return (int)result_of(answer);
}

static int logged_stat(const char *path, void *facts)
{
    return logged_fstatat(AT_FDCWD, path, facts, 0);
}

static int logged_lstat(const char *path, void *facts)
{
    return logged_fstatat(AT_FDCWD, path, facts, AT_SYMLINK_NOFOLLOW);
}

/* Programs that were built for glibc before 2.33 call these two. */
static int logged_xstat(int version, const char *path, void *facts)
{
    return logged_stat(path, facts);
}

static int logged_lxstat(int version, const char *path, void *facts)
{
    return logged_lstat(path, facts);
}

static int logged_access(const char *path, int mode)
{
    long answer = SYSTEM_CALL(SYS_faccessat, AT_FDCWD, (long)path, mode);

    path_record(CALL_FOUND, AT_FDCWD, path, answer);
    return (int)result_of(answer);
}

/* Call this before the file is opened. */
static enum call_kind opening_kind(int folder_fd, const char *path, bool writes)
{
    if (!calls.is_on || !writes)
        return CALL_OPENED;
    return SYSTEM_CALL(SYS_faccessat, folder_fd, (long)path, 0) < 0 ? CALL_CREATED : CALL_CHANGED;
}

static int logged_openat(int folder_fd, const char *path, int flags, unsigned mode)
{
    enum call_kind kind = opening_kind(folder_fd, path, flags & (O_ACCMODE | O_CREAT));
    long answer = SYSTEM_CALL(SYS_openat, folder_fd, (long)path, flags, mode);

    path_record(flags & O_DIRECTORY ? CALL_LISTED : kind, folder_fd, path, answer);
    return (int)result_of(answer);
}

static int logged_open(const char *path, int flags, unsigned mode)
{
    return logged_openat(AT_FDCWD, path, flags, mode);
}

static FILE *logged_fopen(const char *path, const char *mode)
{
    enum call_kind kind = opening_kind(AT_FDCWD, path, strpbrk(mode, "wa+") != NULL);
    FILE *file = ORIGINAL(fopen)(path, mode);

    path_record(kind, AT_FDCWD, path, file != NULL ? 0 : -errno);
    return file;
}

static DIR *logged_opendir(const char *path)
{
    DIR *folder = ORIGINAL(opendir)(path);

    path_record(calls.excuses_listing ? CALL_OPENED : CALL_LISTED, AT_FDCWD, path,
                folder != NULL ? 0 : -errno);
    calls.excuses_listing = false;
    return folder;
}

static int logged_mkdir(const char *path, unsigned mode)
{
    long answer = SYSTEM_CALL(SYS_mkdirat, AT_FDCWD, (long)path, mode);

    path_record(CALL_CREATED, AT_FDCWD, path, answer);
    return (int)result_of(answer);
}

/* The functions below read variables. */

static char *logged_getenv(const char *name)
{
    size_t length = strlen(name);

    record_add(CALL_VARIABLE, name);
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* The functions below draw random bytes, or seed the C library's generators. */

static void draw_record(const uint8_t *bytes, size_t size)
{
    size_t length = size <= DRAW_BYTES_MAX ? 2 * size : 0;

    if (!calls.is_on || !calls.includes_draws)
        return;

    char text[2 * DRAW_BYTES_MAX + 1];
    for (size_t i = 0; i < length; i++)
        text[i] = "0123456789abcdef"[i % 2 == 0 ? bytes[i / 2] >> 4 : bytes[i / 2] & 0xf];
    text[length] = '\0';
    record_add(CALL_RANDOM, text);
}

static long logged_getrandom(void *buffer, size_t size, unsigned flags)
{
    long answer = SYSTEM_CALL(SYS_getrandom, (long)buffer, (long)size, flags);

    if (answer > 0)
        draw_record(buffer, (size_t)answer);
    return result_of(answer);
}

static long logged_syscall(long number, long first, long second, long third, long fourth,
                           long fifth, long sixth)
{
    if (number == SYS_getrandom)
        return logged_getrandom((void *)first, (size_t)second, (unsigned)third);
    return result_of(SYSTEM_CALL(number, first, second, third, fourth, fifth, sixth));
}

static int logged_getentropy(void *buffer, size_t size)
{
    draw_record(NULL, 0);
    return ORIGINAL(getentropy)(buffer, size);
}

static void logged_arc4random_buf(void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        long count = logged_getrandom((char *)buffer + done, size - done, 0);

        done += count > 0 ? (size_t)count : 0;
    }
}

static unsigned logged_arc4random(void)
{
    unsigned number;

    logged_arc4random_buf(&number, sizeof(number));
    return number;
}

static void logged_srandom(unsigned seed)
{
    draw_record(NULL, 0);
    ORIGINAL(srandom)(seed);
}

static void logged_srand48(long seed)
{
    draw_record(NULL, 0);
    ORIGINAL(srand48)(seed);
}

static bool code_is_pythons(const void *address)
{
    Dl_info caller;
    Dl_info python;

    return dladdr(address, &caller) && dladdr((void *)Py_Exit, &python) &&
           caller.dli_fbase == python.dli_fbase;
}

/* A library's own allocator may discard pages, and expect to find them zero. A mapping of the
 * snapshot would give it the old contents. So its memory gets a flag, for which dump.c looks. */
static void *logged_mmap(void *start, size_t size, int protection, int flags, int fd, long offset)
{
    long answer = SYSTEM_CALL(SYS_mmap, (long)start, (long)size, protection, flags, fd, offset);

    if (calls.is_on && answer > 0 && (flags & MAP_ANONYMOUS) &&
        !code_is_pythons(__builtin_return_address(0)))
        SYSTEM_CALL(SYS_madvise, answer, (long)size, MADV_DONTDUMP);
    return (void *)result_of(answer);
}

/* On a 64-bit system, a name with 64 in it means the same as the plain one. */
REPLACE(fstatat, logged_fstatat);
REPLACE(fstatat64, logged_fstatat);
REPLACE(stat, logged_stat);
REPLACE(stat64, logged_stat);
REPLACE(lstat, logged_lstat);
REPLACE(lstat64, logged_lstat);
REPLACE(__xstat, logged_xstat);
REPLACE(__xstat64, logged_xstat);
REPLACE(__lxstat, logged_lxstat);
REPLACE(__lxstat64, logged_lxstat);
REPLACE(access, logged_access);
REPLACE(openat, logged_openat);
REPLACE(openat64, logged_openat);
REPLACE(open, logged_open);
REPLACE(open64, logged_open);
REPLACE(__open_2, logged_open);
REPLACE(__open64_2, logged_open);
REPLACE(fopen, logged_fopen);
REPLACE(fopen64, logged_fopen);
REPLACE(opendir, logged_opendir);
REPLACE(mkdir, logged_mkdir);
REPLACE(getenv, logged_getenv);
REPLACE(secure_getenv, logged_getenv);
REPLACE(getrandom, logged_getrandom);
REPLACE(syscall, logged_syscall);
REPLACE(getentropy, logged_getentropy);
REPLACE(arc4random_buf, logged_arc4random_buf);
REPLACE(arc4random, logged_arc4random);
REPLACE(srandom, logged_srandom);
REPLACE(srand, logged_srandom);
REPLACE(srand48, logged_srand48);
REPLACE(mmap, logged_mmap);
REPLACE(mmap64, logged_mmap);
/* This is std::random_device's operator(), which would otherwise ask the processor. */
REPLACE(_ZNSt13random_device9_M_getvalEv, logged_arc4random);
