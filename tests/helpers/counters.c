/* Linked into every program and library by tests/coverage, and into no other build.
 *
 * gcov keeps its counts in private memory and writes them at exit. That loses all that a process
 * did if it is killed, leaves by _exit or exec, or has entered a sandbox. So the counts are put in
 * a shared mapping of a file instead, one file for each build id. Afterwards each program is
 * started once with COUNTERS_DUMP set, and writes the sum in gcov's form. */
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#pragma GCC visibility push(hidden)
/* From counters.ld. */
extern char counters_start[], counters_end[];
extern const uint32_t counters_build_id[];

void __gcov_dump(void);
void __wrap___gcov_exit(void);
#pragma GCC visibility pop

/* Or each process would add everyone's counts once more. */
void __wrap___gcov_exit(void)
{
}

/* Where the file is out of reach, as it is for the library in a warm Python, nothing is counted. */
static void counters_share(void)
{
    size_t size = (uintptr_t)counters_end - (uintptr_t)counters_start;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), COUNTERS_FOLDER "/%08x%08x", counters_build_id[0],
             counters_build_id[1]);

    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (fd < 0)
        return;

    fchmod(fd, DEFFILEMODE); /* Some tests run as another user. */
    if (size > 0 && (lseek(fd, 0, SEEK_END) > 0 || ftruncate(fd, (off_t)size) == 0) &&
        mmap(counters_start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) ==
            MAP_FAILED)
        abort();
    close(fd);
}

__attribute__((constructor)) static void counters_init(void)
{
    counters_share();
    if (getenv("COUNTERS_DUMP") != NULL) {
        __gcov_dump();
        _exit(EXIT_SUCCESS);
    }
}
