/* Carries out ListDir, Glob and Grep. They share one walk of the tree, and differ in what they do
 * at each entry. */
#include <fcntl.h>
#include <fnmatch.h>
#include <locale.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/string_list.h"
#include "base/text.h"
#include "proto/message.h"
#include "proto/model/result.h"
#include "proto/model/stream.h"
#include "workers/launcher/files/regular.h"
#include "workers/launcher/operations/expression.h"
#include "workers/launcher/operations/file_call.h"
#include "workers/launcher/operations/pattern.h"

#define ENTRIES_MAX 5000
#define MATCHES_MAX 1000
#define LINE_BYTES_SHOWN 500
#define EXEC_REQUESTS_MAX 200000
#define DEPTH_MAX 64
#define PROBLEM_SIZE 160

struct walk {
    struct file_call *call;
    void (*request)(struct walk *walk, int folder_fd, const char *name, const char *path,
                    const struct stat *facts);
    struct string_list excluded; /* Entries whose names match one of these patterns are skipped. */
    struct string_list patterns; /* If this is empty, everything matches. */
    size_t plain_length; /* The length of the start of each path that the patterns do not cover. */
    unsigned depth_max;
    struct expression *expression;
    const char *root; /* This prefix makes a result's path usable in another file call. */

    size_t exec_request_count;
    size_t response_bytes;
    bool is_over;
    bool is_truncated;
};

/* Returns whether the response has room for an item of that size. */
static bool room_take(struct walk *walk, size_t count, size_t count_max, const void *item)
{
    walk->response_bytes += message_size(item) + sizeof(uint32_t);
    walk->is_over = count == count_max || walk->response_bytes > CHUNK_BYTES_MAX;
    walk->is_truncated |= walk->is_over;
    return !walk->is_over;
}

static bool name_is_excluded(const struct walk *walk, const char *name)
{
    for (size_t i = 0; i < walk->excluded.count; i++)
        if (fnmatch(walk->excluded.items[i], name, 0) == 0)
            return true;
    return false;
}

/* A link to a folder counts as one. */
static bool entry_is_folder(int folder_fd, const char *name, const struct stat *facts)
{
    struct stat target;

    if (!S_ISLNK(facts->st_mode))
        return S_ISDIR(facts->st_mode);
    return fstatat(folder_fd, name, &target, 0) == 0 && S_ISDIR(target.st_mode);
}

static int folder_walk(struct walk *walk, int parent_fd, const char *name, const char *prefix,
                       unsigned depth)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int fd = openat(parent_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct string_list names = {0};
    struct stat facts;
    int status = fd < 0
                     ? errno_status(fd)
                     : folder_list(fd, ".", arena, FOLDER_ENTRIES_MAX, &names.items, &names.count);

    for (size_t i = 0; i < names.count && !walk->is_over; i++) {
        const char *path = arena_format(arena, "%s%s", prefix, names.items[i]);

        if (name_is_excluded(walk, names.items[i]))
            continue;
        if (walk->exec_request_count++ == EXEC_REQUESTS_MAX)
            walk->is_over = walk->is_truncated = true;
        if (walk->is_over || fstatat(fd, names.items[i], &facts, AT_SYMLINK_NOFOLLOW) < 0)
            continue;

        const char *matched = path + walk->plain_length;
        bool is_folder = entry_is_folder(fd, names.items[i], &facts);
        bool is_link = S_ISLNK(facts.st_mode);

        if (walk->patterns.count == 0 || patterns_match(&walk->patterns, matched, is_folder))
            walk->request(walk, fd, names.items[i], path, &facts);
        if (!is_folder || depth == walk->depth_max ||
            (walk->patterns.count > 0 ? !patterns_reach_into(&walk->patterns, matched, is_link)
                                      : is_link))
            continue;

        int inner = depth == DEPTH_MAX ? -ELOOP
                                       : folder_walk(walk, fd, names.items[i],
                                                     arena_format(arena, "%s/", path), depth + 1);
        walk->is_truncated |= inner < 0 && inner != -ENOENT;
    }
    return status;
}

/* The plain folders at the start of the pattern are opened directly, so they may be symbolic links
 * or "..". An empty pattern matches everything. */
static int pattern_walk(struct walk *walk, const char *given)
{
    struct file_call *call = walk->call;
    const char *pattern = pattern_normalize(given, call->arena);
    AUTO_FD int fd = open(call->path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return errno_status(fd);
    /* In this locale, "?" matches one character and not one byte. */
    setlocale(LC_CTYPE, "C.UTF-8");
    walk->plain_length = pattern_plain_length(pattern);
    if (!text_is_empty(given) &&
        pattern_expand(pattern + walk->plain_length, call->arena, &walk->patterns) < 0)
        return -E2BIG;

    const char *start = arena_copy(call->arena, pattern, walk->plain_length);
    int status = folder_walk(walk, fd, text_is_empty(start) ? "." : start, start, 1);
    return status == -ENOENT || status == -ENOTDIR ? 0 : status;
}

static char *kind_of(mode_t mode)
{
    if (S_ISREG(mode))
        return FILE_KIND_FILE;
    if (S_ISDIR(mode))
        return FILE_KIND_FOLDER;
    return S_ISLNK(mode) ? FILE_KIND_LINK : "other";
}

static void entry_list(struct walk *walk, int folder_fd, const char *name, const char *path,
                       const struct stat *facts)
{
    struct arena *arena = walk->call->arena;
    PbFileListing *listing = walk->call->response;
    PbFileEntry *entry = pb_file_entry_new(arena);

    entry->path = arena_string(arena, text_from_bytes(arena, path, strlen(path)));
    entry->kind = kind_of(facts->st_mode);
    entry->size = (uint64_t)facts->st_size;
    entry->mode = facts->st_mode & ALLPERMS;
    entry->modified_at = clock_format(MIN(MAX(facts->st_mtime, 0), UINT32_MAX) * SECOND_MS +
                                          facts->st_mtim.tv_nsec / 1000000,
                                      arena_take(arena, CLOCK_TEXT_SIZE));
    if (room_take(walk, listing->n_entries, ENTRIES_MAX, entry))
        ARENA_APPEND(arena, listing->entries, listing->n_entries, entry);
}

static int listing_make(struct walk *walk, const char *pattern)
{
    int status = pattern_walk(walk, pattern);

    ((PbFileListing *)walk->call->response)->truncated = walk->is_truncated;
    return status;
}

int list_dir_perform(struct file_call *call, const PbListDirRequest *request)
{
    struct walk walk = {call,
                        entry_list,
                        {request->exclude, request->n_exclude},
                        .depth_max = MAX(request->depth, 1)};

    return listing_make(&walk, "");
}

int glob_perform(struct file_call *call, const PbGlobRequest *request)
{
    struct walk walk = {call, entry_list, {request->exclude, request->n_exclude}};

    return listing_make(&walk, request->pattern);
}

static void match_add(struct walk *walk, const char *path, uint32_t line_number, const char *line)
{
    struct arena *arena = walk->call->arena;
    PbGrepResponse *response = walk->call->response;
    PbGrepMatch *match = pb_grep_match_new(arena);
    size_t length = strlen(line);

    match->path = arena_string(arena, text_from_bytes(arena, path, strlen(path)));
    match->full_path = arena_format(arena, "%s%s", walk->root, match->path);
    match->line_number = line_number;
    match->line_truncated = length > LINE_BYTES_SHOWN;
    match->line = arena_string(
        arena, text_from_bytes(arena, line,
                               match->line_truncated ? text_whole_length(line, LINE_BYTES_SHOWN)
                                                     : length));
    if (room_take(walk, response->n_matches, MATCHES_MAX, match))
        ARENA_APPEND(arena, response->matches, response->n_matches, match);
}

static void entry_search(struct walk *walk, int folder_fd, const char *name, const char *path,
                         const struct stat *facts)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int fd = -1;
    struct stat opened;
    char *rest = NULL;
    size_t size = 0;

    if (!S_ISREG(facts->st_mode))
        return;
    if (regular_open(folder_fd, name, O_RDONLY, &fd, &opened) < 0 ||
        (size_t)opened.st_size > WHOLE_FILE_BYTES_MAX ||
        fd_read_all(fd, arena, WHOLE_FILE_BYTES_MAX, &rest, &size) < 0 || strlen(rest) < size) {
        ((PbGrepResponse *)walk->call->response)->skipped_files++;
        return;
    }

    for (uint32_t number = 1; !text_is_empty(rest) && !walk->is_over; number++) {
        const char *line = strsep(&rest, "\n");

        int found = expression_search(walk->expression, line);

        walk->is_truncated |= found < 0;
        if (found > 0)
            match_add(walk, path, number, line);
    }
}

/* If the request names a single file, its matches are reported under its base name. */
static const char *root_of(const PbGrepRequest *request, bool is_file, struct arena *arena)
{
    const char *path = request->path;

    if (!is_file && request->glob[0] == '/')
        return "";
    if (is_file)
        return arena_copy(arena, path, (size_t)(basename(path) - path));
    return text_is_empty(path) || text_ends_with(path, "/") ? path
                                                            : arena_format(arena, "%s/", path);
}

int grep_perform(struct file_call *call, const PbGrepRequest *request)
{
    struct arena *arena = call->arena;
    char *problem = arena_take(arena, PROBLEM_SIZE);
    AUTO(expression_free)
    struct expression *expression = expression_new(request, problem, PROBLEM_SIZE);
    struct walk walk = {
        call, entry_search, {request->exclude, request->n_exclude}, .expression = expression};
    const char *glob = text_is_empty(request->glob) || strchr(request->glob, '/') != NULL
                           ? request->glob
                           : arena_format(arena, "**/%s", request->glob);
    struct stat facts;

    if (stat(call->path, &facts) < 0)
        return -errno;
    if (expression == NULL) {
        call->ending = ENDING_BAD_PATTERN;
        call->path = problem;
        return -EINVAL;
    }

    walk.root = root_of(request, S_ISREG(facts.st_mode), arena);
    int status = S_ISREG(facts.st_mode) ? 0 : pattern_walk(&walk, glob);
    entry_search(&walk, AT_FDCWD, call->path, basename(call->path), &facts);
    ((PbGrepResponse *)call->response)->truncated = walk.is_truncated;
    return status;
}
