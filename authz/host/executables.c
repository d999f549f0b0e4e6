#include "authz/host/executables.h"

#include <fcntl.h>

#include "authz/policy/guard.h"
#include "authz/policy/rights.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define HASHES_MAX 4096

struct hash {
    char alias[NAME_SIZE];
    char text[DIGEST_TEXT_SIZE];
    struct stat facts;
};

static const char *record_fault(const void *record)
{
    const PbExecutable *executable = record;
    struct error error;

    if (alias_check("alias", executable->alias, &error) < 0)
        return "has no valid alias";
    if (!path_is_storable(executable->logical) || !path_is_storable(executable->canonical) ||
        (!text_is_empty(executable->runtime_root) &&
         !(path_is_storable(executable->runtime_root) &&
           path_is_storable(executable->runtime_root_canonical))))
        return "has a path that is not absolute, or not UTF-8";
    if (!digest_is_valid(executable->sha256))
        return "has no SHA-256";
    if (!text_equal(executable->classification, CLASS_EXECUTABLE) &&
        !text_equal(executable->classification, CLASS_SHELL))
        return "has an unknown classification";
    return NULL;
}

const struct record_file_type executables_type = {"executables.json", PB_EXECUTABLES, "alias",
                                                  record_fault, 1};

static bool shell_is_supported(const char *canonical)
{
    return text_ends_with(canonical, "/sh") || text_ends_with(canonical, "/dash") ||
           text_ends_with(canonical, "/bash");
}

/* Updates the cached hash of a file. The file is read only if it has changed since it was last
 * hashed. */
static int hash_refresh(struct hash *hash, const char *canonical)
{
    AUTO_FD int fd = path_open_linkless(canonical, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat facts;

    if (fd < 0 || fstat(fd, &facts) < 0)
        return errno_status(-1);
    if (!S_ISREG(facts.st_mode) || !(facts.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return -ENOEXEC;
    if (file_is_unchanged(&hash->facts, &facts))
        return 0;

    /* The file's metadata is saved before the file is read. A change during the read then either
     * shows at the next check, or makes the file too recent to cache. */
    file_remember(&hash->facts, &facts);
    int status = digest_of_file(fd, hash->text);
    if (status < 0)
        hash->facts = (struct stat){0};
    return status;
}

int executable_examine(const char *alias, const char *logical, bool is_shell,
                       const char *runtime_root, struct arena *arena, PbExecutable **ret_executable,
                       struct error *error)
{
    PbExecutable *executable = pb_executable_new(arena);
    struct hash hash = {0};

    executable->canonical = path_canonical(logical, arena);
    int status = executable->canonical == NULL ? errno_status(-1)
                                               : hash_refresh(&hash, executable->canonical);
    if (status < 0)
        return error_set_file(error, "read the program", logical, status);
    if (is_shell && !shell_is_supported(executable->canonical))
        return error_set(error, ERROR_SHELL_UNSUPPORTED, alias);

    if (!text_is_empty(runtime_root))
        executable->runtime_root_canonical =
            path_canonical(path_join(runtime_root, ".", arena), arena);
    if (executable->runtime_root_canonical == NULL)
        return error_set_file(error, "enter", runtime_root, errno_status(-1));

    executable->alias = arena_string(arena, alias);
    executable->logical = arena_string(arena, logical);
    executable->sha256 = arena_string(arena, hash.text);
    executable->classification = is_shell ? CLASS_SHELL : CLASS_EXECUTABLE;
    executable->runtime_root = arena_string(arena, runtime_root);
    *ret_executable = executable;
    return 0;
}

int executable_check_place(const PbExecutable *executable, const struct roots *roots,
                           struct error *error)
{
    const char *paths[] = {
        executable->canonical,
        executable->logical,
        path_canonical_or_planned(path_folder(executable->logical, roots->arena), roots->arena),
        executable->runtime_root_canonical,
    };

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const struct root *root = roots_find(roots, paths[i], RIGHT_WRITE);

        if (root != NULL)
            return error_set(error, ERROR_EXECUTABLE_WRITABLE, executable->alias, root->logical);
    }
    return 0;
}

void executable_add_roots(const PbExecutable *executable, struct roots *roots)
{
    roots_add(roots, executable->alias, executable->canonical, RIGHT_READ | RIGHT_EXECUTE);
    if (!text_is_empty(executable->runtime_root))
        roots_add(roots, arena_format(roots->arena, "the runtime root of %s", executable->alias),
                  executable->runtime_root_canonical, RIGHT_READ | RIGHT_EXECUTE);
}

void hashes_clear(struct hashes *hashes)
{
    index_clear(&hashes->by_alias, free);
}

static struct hash *hash_obtain(struct hashes *hashes, const char *alias)
{
    struct hash *hash = index_find(&hashes->by_alias, alias);

    if (hash != NULL)
        return hash;
    if (hashes->by_alias.count >= HASHES_MAX)
        hashes_clear(hashes);
    hash = memory_new(sizeof(*hash));
    text_copy(hash->alias, sizeof(hash->alias), alias);
    index_add(&hashes->by_alias, hash->alias, hash);
    return hash;
}

static bool path_still_leads_to(const char *logical, const char *canonical, struct arena *arena)
{
    return text_is_empty(logical) ||
           text_equal(text_or_empty(path_canonical(logical, arena)), canonical);
}

int executable_verify(const struct record_file *record_file, struct hashes *hashes,
                      const char *alias, bool is_shell, const PbExecutable **ret_executable,
                      struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbExecutable *approved = record_file_find(record_file, alias);
    const char *arguments = is_shell ? arena_format(arena, "%s --shell", alias) : alias;

    if (approved == NULL)
        return error_set(error, ERROR_APPROVAL_MISSING, alias, arguments);
    if (text_equal(approved->classification, CLASS_SHELL) != is_shell)
        return error_set(error, ERROR_CLASSIFICATION_CHANGED, alias, arguments);

    const char *canonical = path_canonical(approved->logical, arena);
    if (is_shell && canonical != NULL && !shell_is_supported(canonical))
        return error_set(error, ERROR_SHELL_UNSUPPORTED, alias);
    if (!text_equal(text_or_empty(canonical), approved->canonical) ||
        !path_still_leads_to(approved->runtime_root, approved->runtime_root_canonical, arena))
        return error_set(error, ERROR_EXECUTABLE_MOVED, alias, arguments);

    struct hash *hash = hash_obtain(hashes, alias);
    if (hash_refresh(hash, approved->canonical) < 0 || !text_equal(hash->text, approved->sha256))
        return error_set(error, ERROR_HASH_CHANGED, alias, arguments);
    *ret_executable = approved;
    return 0;
}
