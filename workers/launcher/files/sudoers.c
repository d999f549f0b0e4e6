#include "workers/launcher/files/sudoers.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <regex.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "workers/launcher/files/account.h"
#include "workers/launcher/files/regular.h"

#define FILES_MAX 1024
#define DEPTH_MAX 8
#define FILE_BYTES_MAX MIB
#define SPACES " \t\r"

/* This matches what follows a rule's users, once its spaces are gone. */
#define EVERYTHING "^ALL=(\\((ALL|root)(:(ALL|root))?\\))?(SETENV:)?NOPASSWD:(SETENV:)?ALL$"

struct reader {
    const char *name;
    const char *number; /* The user's id, as sudoers writes it. */
    regex_t everything;
    unsigned file_count;
    unsigned depth;
    /* sudo obeys the last rule that matches. So whatever we cannot read clears this. */
    bool allows_all;
};

/* sudo ignores a file that someone other than root can change. */
static bool file_is_trusted(const struct stat *facts)
{
    return facts->st_uid == 0 && !(facts->st_mode & S_IWOTH) &&
           (facts->st_gid == 0 || !(facts->st_mode & S_IWGRP));
}

/* A '#' that is followed by a digit marks an id. */
static bool comment_starts(const char *text)
{
    return text[0] == '#' && !isdigit((unsigned char)text[1]);
}

static void comment_remove(char *line)
{
    while (*line != '\0' && !comment_starts(line))
        line++;
    *line = '\0';
}

/* A backslash at the end of a line joins the next one to it, unless it is in a comment. */
static void lines_join(char *text)
{
    bool is_in_comment = false;

    for (char *at = text; *at != '\0'; at++) {
        is_in_comment = *at != '\n' && (is_in_comment || comment_starts(at));
        if (!is_in_comment && text_starts_with(at, "\\\n"))
            memset(at, ' ', 2);
    }
}

static void spaces_remove(char *text)
{
    char *end = text;

    for (const char *at = text; *at != '\0'; at++)
        if (strchr(SPACES, *at) == NULL)
            *end++ = *at;
    *end = '\0';
}

/* A word that starts with a capital is an alias. The signs negate, quote or name a netgroup. */
static bool word_is_unknown(const char *word)
{
    return (isupper((unsigned char)word[0]) && !text_equal(word, "ALL")) ||
           strpbrk(word, "!\"\\+:=") != NULL;
}

static bool word_names_user(const struct reader *reader, const char *word)
{
    if (word[0] == '%')
        return account_is_in_group(reader->name, word + (word[1] == '#' ? 2 : 1));
    return text_equal(word, "ALL") || text_equal(word, reader->name) ||
           text_equal(word, reader->number);
}

/* A rule starts with a list of users, which commas separate. */
static void rule_read(struct reader *reader, char *rest)
{
    bool applies = false;
    bool is_doubtful = false;

    for (bool has_more = true; has_more;) {
        char *word = rest + strspn(rest, SPACES);
        char *end = word + strcspn(word, SPACES ",");

        rest = end + strspn(end, SPACES);
        has_more = *rest == ',';
        rest += has_more;
        *end = '\0';
        applies |= word_names_user(reader, word);
        is_doubtful |= word_is_unknown(word);
    }
    spaces_remove(rest);
    if (applies || is_doubtful)
        reader->allows_all = !is_doubtful && regexec(&reader->everything, rest, 0, NULL, 0) == 0;
}

/* NOLINTBEGIN(misc-no-recursion): DEPTH_MAX bounds it. */
static void sudoers_read(struct reader *reader, const char *path);

static void folder_read(struct reader *reader, const char *path)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char **names = NULL;
    size_t count = 0;
    int status = folder_list(AT_FDCWD, path, arena, FILES_MAX, &names, &count);

    if (path[0] != '/' || (status < 0 && status != -ENOENT))
        reader->allows_all = false;
    /* sudo skips a file whose name has a dot or ends with a tilde. */
    for (size_t i = 0; status == 0 && i < count; i++)
        if (strchr(names[i], '.') == NULL && !text_ends_with(names[i], "~"))
            sudoers_read(reader, path_join(path, names[i], arena));
}

static void line_read(struct reader *reader, char *line)
{
    if (fnmatch("[@#]includedir[ \t]*", line, 0) == 0) {
        spaces_remove(line);
        folder_read(reader, line + strlen("@includedir"));
    } else if (fnmatch("[@#]include[ \t]*", line, 0) == 0) {
        spaces_remove(line);
        sudoers_read(reader, line + strlen("@include"));
    } else if (fnmatch("@(Defaults|+([A-Za-z])_Alias)[ \t:@!>]*", line, FNM_EXTMATCH) != 0) {
        comment_remove(line);
        rule_read(reader, line);
    }
}

static void sudoers_read(struct reader *reader, const char *path)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int fd = -1;
    struct stat facts;
    char *rest = NULL;

    if (path[0] != '/' || reader->depth == DEPTH_MAX || reader->file_count++ >= FILES_MAX ||
        regular_open(AT_FDCWD, path, O_RDONLY, &fd, &facts) < 0 || !file_is_trusted(&facts) ||
        fd_read_all(fd, arena, FILE_BYTES_MAX, &rest, NULL) < 0) {
        reader->allows_all = false;
        return;
    }
    lines_join(rest);
    reader->depth++;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;)
        line_read(reader, line + strspn(line, SPACES));
    reader->depth--;
}
/* NOLINTEND(misc-no-recursion) */

static bool sudo_is_usable(void)
{
    struct stat facts;

    return stat("/usr/bin/sudo", &facts) == 0 && facts.st_uid == 0 && (facts.st_mode & S_ISUID) &&
           (facts.st_mode & S_IXOTH);
}

bool sudoers_allow_all(uid_t user)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct reader reader = {account_user_name(user, arena), arena_format(arena, "#%u", user)};

    /* sudo refuses a user that has no name. */
    if (!sudo_is_usable() || text_equal(reader.name, reader.number + 1) ||
        regcomp(&reader.everything, EVERYTHING, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    sudoers_read(&reader, "/etc/sudoers");
    regfree(&reader.everything);
    return reader.allows_all;
}
