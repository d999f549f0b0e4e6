#include "workers/warm/library/dump.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PROC_TEXT_BYTES 0x800000
/* Anonymous memory is saved or left out in blocks of this size. */
#define BLOCK_BYTES 0x10000
/* The C library's malloc marks a chunk that has a mapping of its own with this bit. */
#define CHUNK_IS_MMAPPED 2

#define REASON_TOO_LARGE "it has loaded too many files"

struct dump {
    struct snapshot_header header;
    char text[PROC_TEXT_BYTES];
    int64_t started_ns;
    uintptr_t page_bytes;
    uintptr_t stack_start;
    uint64_t saved_end; /* The offset in the snapshot's file for the next saved region. */
};

/* Describes one entry of /proc/self/smaps. */
struct mapping {
    struct region region;
    const char *path; /* It is empty or in brackets if the memory is anonymous. */
    bool is_shared;
    bool has_own_pages;
    bool wipes_on_fork;
    bool needs_copy; /* calls.c has flagged it as a library's own. */
};

static int64_t now_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* The memory is shared, so that the kernel never merges it with a neighbouring mapping. */
struct dump *dump_new(void)
{
    size_t size = sizeof(struct dump) + SNAPSHOT_ALIGNMENT;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        return NULL;

    struct dump *dump = (void *)(memory + -(uintptr_t)memory % SNAPSHOT_ALIGNMENT);
    dump->started_ns = now_ns(CLOCK_REALTIME_COARSE); /* Files get their times from this clock. */
    dump->page_bytes = getauxval(AT_PAGESZ);
    dump->saved_end = SNAPSHOT_HEADER_OFFSET + sizeof(dump->header);
    return dump;
}

char *dump_read_proc(struct dump *dump, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t used = 0;
    ssize_t size;

    while ((size = read(fd, dump->text + used, PROC_TEXT_BYTES - 1 - used)) > 0)
        used += (size_t)size;
    close(fd);
    dump->text[used] = '\0';
    return size == 0 && used < PROC_TEXT_BYTES - 1 ? dump->text : NULL;
}

/* Newer C libraries give strtoul another name, which older ones do not have. */
uint64_t number_take(char **text, unsigned base)
{
    static const char digits[] = "0123456789abcdef";
    uint64_t number = 0;

    for (const char *digit; (digit = memchr(digits, *(*text)++, base)) != NULL;)
        number = number * base + (uint64_t)(digit - digits);
    return number;
}

const char *dump_depend_on(struct dump *dump, const char *path, enum file_use use)
{
    struct snapshot_header *header = &dump->header;
    size_t size = strlen(path) + 1;
    struct stat facts = {0};

    if (header->file_count == SNAPSHOT_FILES_MAX ||
        size > SNAPSHOT_PATH_BYTES_MAX - header->path_bytes)
        return REASON_TOO_LARGE;
    if (use != FILE_ABSENT && syscall(SYS_newfstatat, AT_FDCWD, path, &facts, 0) < 0)
        return "a file that it has loaded is gone";

    int64_t changed_ns = SNAPSHOT_CHANGED_NS(&facts);
    if (changed_ns >= dump->started_ns && changed_ns <= now_ns(CLOCK_REALTIME))
        return "a file changed while it was being loaded";

    header->files[header->file_count++] =
        (struct snapshot_file){facts.st_size, changed_ns, header->path_bytes, use};
    memcpy(header->paths + header->path_bytes, path, size);
    header->path_bytes += (uint32_t)size;
    return NULL;
}

static bool region_continues(const struct region *last, const struct region *next)
{
    bool can_merge =
        next->kind == REGION_ZERO || next->kind == REGION_SAVED || next->kind == REGION_COPIED;

    return can_merge && last->kind == next->kind && last->protection == next->protection &&
           last->start + last->size == next->start;
}

static const char *region_add(struct dump *dump, struct region region, enum region_kind kind)
{
    struct snapshot_header *header = &dump->header;

    region.kind = (uint8_t)kind;
    if (kind >= REGION_SAVED) {
        region.offset = dump->saved_end;
        dump->saved_end += region.size;
    }
    if (header->region_count > 0 &&
        region_continues(&header->regions[header->region_count - 1], &region))
        header->regions[header->region_count - 1].size += region.size;
    else if (header->region_count < SNAPSHOT_REGIONS_MAX)
        header->regions[header->region_count++] = region;
    else
        return REASON_TOO_LARGE;
    return NULL;
}

static const char *file_region_add(struct dump *dump, const struct mapping *mapping)
{
    struct snapshot_header *header = &dump->header;
    const struct snapshot_file *last = &header->files[MAX(header->file_count, 1) - 1];
    struct region region = mapping->region;
    const char *reason =
        last->use == FILE_MAPPED && strcmp(header->paths + last->path, mapping->path) == 0
            ? NULL
            : dump_depend_on(dump, mapping->path, FILE_MAPPED);

    region.file = (uint16_t)(header->file_count - 1);
    return reason != NULL ? reason : region_add(dump, region, REGION_FILE);
}

static bool memory_is_zero(const char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* realloc grows such a chunk with mremap, which would extend a mapping of the snapshot past its
 * end. If the chunk's first page is a separate mapping, mremap fails, and realloc copies. */
static bool page_starts_chunk(const struct dump *dump, uintptr_t address)
{
    const size_t *words = (const size_t *)address;

    return words[0] == 0 && words[1] > dump->page_bytes &&
           words[1] % dump->page_bytes == CHUNK_IS_MMAPPED;
}

static const char *anonymous_regions_add(struct dump *dump, const struct mapping *mapping)
{
    const struct region *whole = &mapping->region;
    struct region page = {whole->start, dump->page_bytes, .protection = whole->protection};
    uintptr_t end = whole->start + whole->size;
    const char *reason = NULL;
    bool is_zero = false;

    if (!(whole->protection & PROT_READ))
        return "it has memory that cannot be read";
    for (; reason == NULL && page.start < end; page.start += page.size) {
        if ((page.start - whole->start) % BLOCK_BYTES == 0)
            is_zero = memory_is_zero((const char *)page.start, MIN(BLOCK_BYTES, end - page.start));
        if (is_zero)
            reason = region_add(dump, page, REGION_ZERO);
        else if ((page.protection & PROT_WRITE) &&
                 (mapping->needs_copy || page_starts_chunk(dump, page.start)))
            reason = region_add(dump, page, REGION_COPIED);
        else
            reason = region_add(dump, page, REGION_SAVED);
    }
    return reason;
}

static bool region_holds(const struct region *region, uintptr_t address)
{
    return address - region->start < region->size;
}

static const char *mapping_add(struct dump *dump, const struct mapping *mapping)
{
    struct region region = mapping->region;
    const char *path = mapping->path;

    if (region_holds(&region, (uintptr_t)dump) || strcmp(path, "[vsyscall]") == 0)
        return NULL;
    if (strcmp(path, "[vdso]") == 0 || strncmp(path, "[vvar", strlen("[vvar")) == 0)
        return region_add(dump, region, REGION_KERNEL);
    if (region_holds(&region, dump->stack_start)) {
        region.size -= dump->stack_start - region.start;
        region.start = dump->stack_start;
        return region_add(dump, region, REGION_STACK);
    }
    if (mapping->is_shared && (region.protection & PROT_WRITE))
        return "it has shared memory";
    if (mapping->wipes_on_fork)
        return region_add(dump, region, REGION_WIPED);
    if (!mapping->has_own_pages && (path[0] != '/' || region.protection == PROT_NONE))
        return region_add(dump, region, REGION_ZERO);
    if (path[0] != '/')
        return anonymous_regions_add(dump, mapping);
    return mapping->has_own_pages || strstr(path, " (deleted)") != NULL
               ? region_add(dump, region, REGION_SAVED)
               : file_region_add(dump, mapping);
}

/* The line looks like "00400000-0041f000 r--p 00000000 fe:00 1234   /usr/bin/python3". */
static struct mapping mapping_parse(char *line)
{
    struct mapping mapping = {.region.start = number_take(&line, 16)};

    mapping.region.size = number_take(&line, 16) - mapping.region.start;
    mapping.region.protection = (line[0] == 'r' ? PROT_READ : 0) |
                                (line[1] == 'w' ? PROT_WRITE : 0) |
                                (line[2] == 'x' ? PROT_EXEC : 0);
    mapping.is_shared = line[3] == 's';
    line += strlen("r--p ");
    mapping.region.offset = number_take(&line, 16);
    mapping.path = line + strcspn(line, "/[");
    return mapping;
}

static bool line_counts_some(const char *line, const char *name)
{
    return strncmp(line, name, strlen(name)) == 0 && strstr(line, " 0 kB") == NULL;
}

/* Each entry's last line gives its flags. */
static const char *mappings_add(struct dump *dump)
{
    char *rest = dump_read_proc(dump, "/proc/self/smaps");
    const char *reason = rest != NULL ? NULL : "its memory map cannot be read";

    while (reason == NULL && rest != NULL && *rest != '\0') {
        struct mapping mapping = mapping_parse(strsep(&rest, "\n"));
        const char *line;

        while ((line = strsep(&rest, "\n")) != NULL && strstr(line, "VmFlags:") == NULL)
            mapping.has_own_pages |=
                line_counts_some(line, "Anonymous:") || line_counts_some(line, "Swap:");
        mapping.wipes_on_fork = line != NULL && strstr(line, " wf") != NULL;
        mapping.needs_copy = line != NULL && strstr(line, " dd") != NULL;
        reason = mapping_add(dump, &mapping);
    }
    return reason;
}

static bool memory_write(int fd, uintptr_t start, size_t size)
{
    for (uintptr_t end = start + size; start < end;) {
        ssize_t written = write(fd, (const void *)start, end - start);

        if (written < 0)
            return false;
        start += (size_t)written;
    }
    return true;
}

const char *dump_write(struct dump *dump, int fd, void (*resume)(const struct restoration *))
{
    struct snapshot_header *header = &dump->header;

    header->resume = resume;
    header->thread_pointer = (uintptr_t)__builtin_thread_pointer();
    header->vdso = getauxval(AT_SYSINFO_EHDR);
    header->pid = getpid();
    dump->stack_start = (uintptr_t)__builtin_frame_address(0) & ~(dump->page_bytes - 1);

    const char *reason = mappings_add(dump);
    bool is_written = reason == NULL && memory_write(fd, (uintptr_t)header, sizeof(*header));

    for (uint32_t i = 0; is_written && i < header->region_count; i++)
        if (header->regions[i].kind >= REGION_SAVED)
            is_written = memory_write(fd, header->regions[i].start, header->regions[i].size);
    return reason != NULL || is_written ? reason : "its memory cannot be written out";
}
