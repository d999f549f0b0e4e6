/* This is the restore library that format.h describes. It is named in LD_AUDIT, so the dynamic
 * loader runs its constructor before it loads any of Python's libraries. That includes the C
 * library, which this file therefore cannot call. */
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/program.h"
#include "workers/warm/library/format.h"
#include "workers/warm/library/machine.h"

/* The kernel gives a new process 128 KiB of stack below its arguments. */
#define STACK_DEPTH_BYTES 0x40000

struct restorer {
    struct restoration restoration;
    long file_fd; /* This is open for the latest region that mapped a file. */
    int file;
};

static uintptr_t auxiliary_value(const struct restoration *restoration, uintptr_t type)
{
    char **end = restoration->envp;

    while (*end != NULL)
        end++;
    for (const ElfW(auxv_t) *entry = (void *)(end + 1); entry->a_type != AT_NULL; entry++)
        if (entry->a_type == type)
            return entry->a_un.a_val;
    return 0;
}

/* This is for the entries that the kernel gives every program. */
static const void *auxiliary_address(const struct restoration *restoration, uintptr_t type)
{
    const void *address = (const void *)auxiliary_value(restoration, type);

    if (address == NULL)
        __builtin_trap();
    return address;
}

static bool strings_equal(const char *left, const char *right)
{
    while (*left != '\0' && *left == *right) {
        left++;
        right++;
    }
    return *left == *right;
}

/* If the program is a script, the kernel has already put its interpreter into the arguments, before
 * the script's path and perhaps one option. */
static const char *exec_path(const struct restoration *restoration)
{
    const char *path = auxiliary_address(restoration, AT_EXECFN);

    for (size_t i = 1; i <= 2 && restoration->argv[i] != NULL; i++)
        if (strings_equal(restoration->argv[i], path))
            return restoration->argv[0];
    return path;
}

static _Noreturn void start_cold(const struct restoration *restoration, enum warm_note note)
{
    SYSTEM_CALL(SYS_write, WARM_NOTE_FD, (long)&(char){(char)note}, 1);
    SYSTEM_CALL(SYS_close_range, WARM_NOTE_FD, ~0U);
    SYSTEM_CALL(SYS_execve, (long)exec_path(restoration), (long)restoration->argv,
                (long)(restoration->envp + WARM_VARIABLE_COUNT));
    SYSTEM_CALL(SYS_exit_group, EXIT_SANDGATE);
    __builtin_trap();
}

/* Checks the file by its descriptor, or by its path if `fd` is AT_FDCWD. */
static void file_require(const struct restoration *restoration, const struct snapshot_file *file,
                         long fd)
{
    const char *path = fd == AT_FDCWD ? restoration->header->paths + file->path : "";
    struct stat facts;

    facts.st_size = facts.st_ctim.tv_sec = facts.st_ctim.tv_nsec = 0;
    if (SYSTEM_CALL(SYS_newfstatat, fd, (long)path, (long)&facts, AT_EMPTY_PATH) < 0 ||
        facts.st_size != file->size || SNAPSHOT_CHANGED_NS(&facts) != file->changed_ns)
        start_cold(restoration, WARM_NOTE_STALE);
}

static void absence_require(const struct restoration *restoration, const struct snapshot_file *file)
{
    const char *path = restoration->header->paths + file->path;

    if (SYSTEM_CALL(SYS_faccessat, AT_FDCWD, (long)path, F_OK) == 0)
        start_cold(restoration, WARM_NOTE_DECLINED);
}

static long file_open(struct restorer *restorer, uint16_t number)
{
    const struct snapshot_header *header = restorer->restoration.header;
    const struct snapshot_file *file = &header->files[number];

    if (restorer->file == number)
        return restorer->file_fd;
    if (restorer->file >= 0)
        SYSTEM_CALL(SYS_close, restorer->file_fd);
    restorer->file = number;
    restorer->file_fd =
        SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)(header->paths + file->path), O_RDONLY);
    file_require(&restorer->restoration, file, restorer->file_fd);
    return restorer->file_fd;
}

/* A program that is not position-independent already lies where the snapshot has it. */
static void program_unmap(const struct restoration *restoration)
{
    const ElfW(Phdr) *segments = auxiliary_address(restoration, AT_PHDR);
    uintptr_t count = auxiliary_value(restoration, AT_PHNUM);
    uintptr_t page_mask = auxiliary_value(restoration, AT_PAGESZ) - 1;
    uintptr_t start = (uintptr_t)segments & ~page_mask;
    uintptr_t end = start;

    for (const ElfW(Phdr) *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type == PT_PHDR && segment->p_vaddr != (uintptr_t)segments)
            return;
        if (segment->p_type == PT_LOAD && segment->p_vaddr + segment->p_memsz > end)
            end = segment->p_vaddr + segment->p_memsz;
    }
    SYSTEM_CALL(SYS_munmap, (long)start, (long)(end - start));
}

static bool region_map(const struct region *region, long flags, long fd)
{
    return SYSTEM_CALL(SYS_mmap, (long)region->start, (long)region->size, region->protection,
                       MAP_PRIVATE | MAP_FIXED_NOREPLACE | flags, fd,
                       fd >= 0 ? (long)region->offset : 0) == (long)region->start;
}

static bool region_copy(const struct region *region, long flags)
{
    return region_map(region, MAP_ANONYMOUS | flags, -1) &&
           SYSTEM_CALL(SYS_pread64, WARM_FILE_FD, (long)region->start, (long)region->size,
                       (long)region->offset) == (long)region->size;
}

/* The C library has kept the addresses of the vDSO's functions. */
static bool region_move(const struct restoration *restoration, const struct region *region)
{
    uintptr_t now =
        region->start - restoration->header->vdso + auxiliary_value(restoration, AT_SYSINFO_EHDR);

    return region_map(region, MAP_ANONYMOUS, -1) &&
           SYSTEM_CALL(SYS_mremap, (long)now, (long)region->size, (long)region->size,
                       MREMAP_MAYMOVE | MREMAP_FIXED, (long)region->start) == (long)region->start;
}

static bool region_restore(struct restorer *restorer, const struct region *region)
{
    const struct restoration *restoration = &restorer->restoration;

    if (region->start < restoration->stack_end &&
        region->start + region->size > restoration->stack_start)
        return false;

    switch ((enum region_kind)region->kind) {
    case REGION_ZERO:
        return region_map(region, MAP_ANONYMOUS | MAP_NORESERVE, -1);
    case REGION_WIPED:
        return region_map(region, MAP_ANONYMOUS, -1) &&
               SYSTEM_CALL(SYS_madvise, (long)region->start, (long)region->size, MADV_WIPEONFORK) ==
                   0;
    case REGION_FILE:
        return region_map(region, 0, file_open(restorer, region->file));
    case REGION_KERNEL:
        return region_move(restoration, region);
    case REGION_SAVED:
        return region_map(region, 0, WARM_FILE_FD);
    case REGION_COPIED:
        return region_copy(region, 0);
    case REGION_STACK:
        return region_copy(region, MAP_GROWSDOWN);
    }
    return false;
}

/* The program's path is the last thing on the stack. */
static void stack_measure(struct restoration *restoration)
{
    const char *last = auxiliary_address(restoration, AT_EXECFN);
    uintptr_t page_mask = auxiliary_value(restoration, AT_PAGESZ) - 1;

    while (*last != '\0')
        last++;
    restoration->stack_start = ((uintptr_t)restoration->argv & ~page_mask) - STACK_DEPTH_BYTES;
    restoration->stack_end = ((uintptr_t)last + sizeof(void *) + page_mask) & ~page_mask;
}

__attribute__((constructor)) static void restore(int argc, char **argv, char **envp)
{
    struct restorer restorer = {{argv, envp, .start_cold = start_cold}, -1, -1};
    struct restoration *restoration = &restorer.restoration;
    long address = SYSTEM_CALL(SYS_mmap, 0, sizeof(struct snapshot_header), PROT_READ, MAP_PRIVATE,
                               WARM_FILE_FD, SNAPSHOT_HEADER_OFFSET);
    const struct snapshot_header *header = restoration->header = (void *)address;

    /* The C library has kept the thread's id, which is the same in every new sandbox. */
    if (address < 0 || header->pid != SYSTEM_CALL(SYS_getpid, 0))
        start_cold(restoration, WARM_NOTE_FAILED);
    for (uint32_t i = 0; i < header->file_count; i++)
        if (header->files[i].use == FILE_READ)
            file_require(restoration, &header->files[i], AT_FDCWD);
        else if (header->files[i].use == FILE_ABSENT)
            absence_require(restoration, &header->files[i]);

    stack_measure(restoration);
    program_unmap(restoration);
    for (uint32_t i = 0; i < header->region_count; i++)
        if (!region_restore(&restorer, &header->regions[i]))
            start_cold(restoration, WARM_NOTE_FAILED);
    thread_pointer_set(header->thread_pointer);
    header->resume(restoration);
}
