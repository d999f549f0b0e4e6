#include "workers/launcher/operations/pattern.h"

#include <fnmatch.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"

static const char *part_after(const char *text)
{
    const char *slash = strchr(text, '/');

    return slash != NULL ? slash + 1 : text + strlen(text);
}

static bool part_is_any_depth(const char *pattern)
{
    return text_equal(pattern, "**") || text_starts_with(pattern, "**/");
}

static bool part_matches(const char *pattern, const char *path)
{
    AUTO_FREE char *wanted = memory_require(strndup(pattern, strcspn(pattern, "/")));
    AUTO_FREE char *name = memory_require(strndup(path, strcspn(path, "/")));

    return fnmatch(wanted, name, 0) == 0;
}

/* Only the latest "**" ever needs to take more, which keeps this from being exponential. */
bool pattern_matches(const char *pattern, const char *path)
{
    const char *retry_pattern = NULL;
    const char *retry_path = NULL;

    while (*path != '\0') {
        if (part_is_any_depth(pattern)) {
            pattern = retry_pattern = part_after(pattern);
            retry_path = path;
        } else if (*pattern != '\0' && part_matches(pattern, path)) {
            pattern = part_after(pattern);
            path = part_after(path);
        } else if (retry_pattern != NULL) {
            pattern = retry_pattern;
            path = retry_path = part_after(retry_path);
        } else {
            return false;
        }
    }
    return *pattern == '\0';
}

bool pattern_reaches_into(const char *pattern, const char *folder)
{
    for (; *folder != '\0' && !part_is_any_depth(pattern); folder = part_after(folder)) {
        if (!part_matches(pattern, folder))
            return false;
        pattern = part_after(pattern);
    }
    return *pattern != '\0';
}
