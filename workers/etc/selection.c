#include "workers/etc/selection.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/etc/packaged.h"
#include "workers/isolation/view.h"

#define FILE_BYTES_MAX (16 * MIB)
#define FOLDER_ENTRIES_MAX 100000
#define DEPTH_MAX 16

#define STRINGIFY(value) #value
#define TEXT_OF(value) STRINGIFY(value)
#define USER_ID TEXT_OF(SANDBOX_USER_ID)

/* Raise this when the selection changes, so that snapshots from earlier releases are made again. */
#define REVISION 1

static const struct {
    const char *path;
    const char *text;
} own_files[] = {
    {"/etc/passwd", "root:x:0:0::/root:/bin/sh\n" SANDBOX_NAME ":x:" USER_ID ":" USER_ID
                    "::" SANDBOX_HOME ":/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"},
    {"/etc/group", "root:x:0:\n" SANDBOX_NAME ":x:" USER_ID ":\nnogroup:x:65534:\n"},
    {"/etc/hosts", SANDBOX_HOSTS_TEXT},
    {"/etc/hostname", SANDBOX_NAME "\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"},
};

/* These are shown even if no package has their digest. */
static const char *const needed_patterns[] = {
    /* The system generates these. */
    "/etc/ld.so.cache",
    "/etc/os-release",
    "/etc/timezone",
    "/etc/shells",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/certs/java/cacerts",
    "/etc/xml/catalog",
    "/etc/xml/docbook*.xml",
    "/etc/xml/sgml-data.xml",
    "/etc/xml/xml-core.xml",
    /* Hiding an edited one of these would break its runtime, or undo the host's security rules. */
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/openssl.cnf",
    "/etc/java*/security/java.security",
    "/etc/java*/jvm*.cfg",
    "/etc/python3*/sitecustomize.py",
    NULL,
};

/* On a host without dpkg, we cannot tell which files are the packages'. These are shown in their
 * place. */
static const char *const fallback_patterns[] = {"/etc/ssl/certs*", "/etc/java*", "/etc/python3*",
                                                NULL};

/* When an administrator has edited a file, an upgrade leaves the package's version beside it. */
static const char *const version_suffixes[] = {"", ".dpkg-dist", ".ucf-dist"};

static const char *const runtime_paths[] = {SANDBOX_RUNTIME_PATHS};

struct scan {
    struct etc_selection *selection;
    struct arena *arena;
    struct index digests;
    struct string_list links;
};

static bool patterns_match(const char *const *patterns, const char *path)
{
    while (*patterns != NULL && fnmatch(*patterns, path, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static bool path_is_needed(const struct scan *scan, const char *path)
{
    return patterns_match(needed_patterns, path) ||
           (scan->digests.count == 0 && patterns_match(fallback_patterns, path));
}

/* Adds the entry's folders too. The first entry for a path wins. */
static void entry_add(struct scan *scan, const char *path, mode_t mode, Bytes content)
{
    struct etc_selection *selection = scan->selection;
    struct etc_entry entry = {path, mode, content};

    if (index_find(&selection->by_path, path) != NULL)
        return;
    if (!text_equal(path, "/etc"))
        entry_add(scan, path_folder(path, scan->arena), S_IFDIR | 0755, (Bytes){0});

    struct etc_entry *kept = arena_copy(scan->arena, &entry, sizeof(entry));
    ARENA_APPEND(scan->arena, selection->entries, selection->count, kept);
    index_add(&selection->by_path, path, kept);
}

/* Adds the file at `source` under `path`, if it may be shown. Returns whether it did. */
static bool file_offer(struct scan *scan, const char *path, const char *source)
{
    struct stat facts;
    char *text = NULL;
    size_t size = 0;

    if (stat(source, &facts) < 0 || !S_ISREG(facts.st_mode) || !(facts.st_mode & S_IROTH) ||
        file_read(AT_FDCWD, source, scan->arena, FILE_BYTES_MAX, &text, &size) < 0 ||
        !(path_is_needed(scan, path) ||
          packaged_matches(&scan->digests, path, bytes_of(text, size))))
        return false;
    entry_add(scan, path, S_IFREG | (facts.st_mode & S_IXOTH ? 0755 : 0644), bytes_of(text, size));
    return true;
}

static void file_scan(struct scan *scan, const char *path)
{
    if (index_find(&scan->digests, path) == NULL && !path_is_needed(scan, path))
        return;
    for (size_t i = 0; i < COUNT_OF(version_suffixes); i++)
        if (file_offer(scan, path, arena_format(scan->arena, "%s%s", path, version_suffixes[i])))
            return;
}

static void path_scan(struct scan *scan, const char *path, unsigned depth)
{
    struct string_list names = {0};
    struct stat facts;

    if (text_equal(path, SANDBOX_ALTERNATIVES_PATH) || lstat(path, &facts) < 0)
        return;

    /* A needed link is replaced by what it leads to, since that may not be in the sandbox. */
    if (S_ISLNK(facts.st_mode) && (!path_is_needed(scan, path) || stat(path, &facts) < 0))
        string_list_add(&scan->links, scan->arena, "%s", path);
    else if (S_ISREG(facts.st_mode))
        file_scan(scan, path);
    else if (S_ISDIR(facts.st_mode) && (facts.st_mode & S_IXOTH) && depth < DEPTH_MAX)
        folder_list(AT_FDCWD, path, scan->arena, FOLDER_ENTRIES_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++)
        path_scan(scan, path_join(path, names.items[i], scan->arena), depth + 1);
}

static bool path_is_shown(const struct scan *scan, const char *canonical)
{
    for (size_t i = 0; i < COUNT_OF(runtime_paths); i++)
        if (path_is_within(canonical, runtime_paths[i]))
            return true;
    return index_find(&scan->selection->by_path, canonical) != NULL;
}

static void link_scan(struct scan *scan, const char *path)
{
    const char *canonical = path_canonical(path, scan->arena);
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof(target));

    if (canonical != NULL && length > 0 && path_is_shown(scan, canonical))
        entry_add(scan, path, S_IFLNK,
                  bytes_of(arena_copy(scan->arena, target, (size_t)length), (size_t)length));
}

char *etc_selection_fingerprint(struct arena *arena)
{
    struct string_list lines = {0};
    bool is_settled = true;
    glob_t found = {0};

    string_list_add(&lines, arena, "revision %d", REVISION);
    glob("{" DPKG_STATUS_PATH ",/etc,/etc/ssl/certs}", GLOB_BRACE, NULL, &found);
    for (const char *const *pattern = needed_patterns; *pattern != NULL; pattern++)
        glob(*pattern, GLOB_APPEND, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat remembered = {0};
        struct stat facts;

        if (stat(found.gl_pathv[i], &facts) < 0)
            continue;
        file_remember(&remembered, &facts);
        is_settled &= file_is_unchanged(&remembered, &facts);
        string_list_add(&lines, arena, "%s %ju %jd.%09ld", found.gl_pathv[i],
                        (uintmax_t)facts.st_ino, (intmax_t)facts.st_ctim.tv_sec,
                        facts.st_ctim.tv_nsec);
    }
    globfree(&found);
    return is_settled ? string_list_join(&lines, "\n", arena) : NULL;
}

void etc_selection_init(struct etc_selection *selection, struct arena *arena)
{
    struct scan scan = {selection, arena};

    *selection = (struct etc_selection){0};
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        entry_add(&scan, own_files[i].path, S_IFREG | 0644, bytes_of_text(own_files[i].text));
    entry_add(&scan, "/etc/mtab", S_IFLNK, bytes_of_text("/proc/self/mounts"));
    entry_add(&scan, "/etc/ld.so.preload", S_IFLNK, bytes_of_text(SANDBOX_PRELOAD_PATH));
    entry_add(&scan, SANDBOX_ALTERNATIVES_PATH, S_IFDIR | 0755, (Bytes){0});

    packaged_load(&scan.digests, arena);
    path_scan(&scan, "/etc", 0);
    for (size_t i = 0; i < scan.links.count; i++)
        link_scan(&scan, scan.links.items[i]);
    index_clear(&scan.digests, NULL);
}

void etc_selection_done(struct etc_selection *selection)
{
    index_clear(&selection->by_path, NULL);
}
