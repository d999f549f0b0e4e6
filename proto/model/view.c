#include "proto/model/view.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define VIEWS_MAX 8
#define NAME_BYTES_MAX 64
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static bool name_is_valid(const char *name)
{
    size_t length = strlen(name);

    return length <= NAME_BYTES_MAX && strspn(name, NAME_CHARACTERS) == length &&
           strspn(name, ".") < length;
}

static int login_check(const PbJob *job, struct error *error)
{
    if (text_is_empty(job->sandbox))
        return error_set(error, ERROR_INVALID_VALUE, "login", "goes only with a held sandbox",
                         "Name a sandbox, or leave it out");
    if (!name_is_valid(job->login) || !isalpha((unsigned char)job->login[0]) ||
        text_equal(job->login, "root") || text_equal(job->login, "nobody"))
        return error_set(error, ERROR_INVALID_VALUE, "login", "cannot be a new user's name",
                         "Use up to 64 letters, digits and ._-, and start with a letter");
    return 0;
}

int views_check(const PbJob *job, struct error *error)
{
    if (!text_is_empty(job->login) && login_check(job, error) < 0)
        return -EINVAL;
    if (job->n_views > VIEWS_MAX)
        return error_set(error, ERROR_TOO_LARGE, "views", "8", "Show folders that hold several");
    if (job->n_views > 0 && text_is_empty(job->sandbox))
        return error_set(error, ERROR_INVALID_VALUE, "views", "goes only with a held sandbox",
                         "Name a sandbox, or leave it out");
    for (size_t i = 0; i < job->n_views; i++) {
        if (!name_is_valid(job->views[i]->name) || !name_is_valid(job->views[i]->folder))
            return error_set(error, ERROR_INVALID_VALUE, "views",
                             "has a name or a folder that is not one plain name",
                             "Use up to 64 letters, digits and ._-");
        for (size_t j = 0; j < i; j++)
            if (text_equal(job->views[i]->name, job->views[j]->name))
                return error_set(error, ERROR_INVALID_VALUE, "views", "has a name twice",
                                 "Keep one of the two");
    }
    return 0;
}

bool views_equal(const PbJob *one, const PbJob *other)
{
    bool are_equal = one->n_views == other->n_views;

    for (size_t i = 0; are_equal && i < one->n_views; i++)
        are_equal = text_equal(one->views[i]->name, other->views[i]->name) &&
                    text_equal(one->views[i]->folder, other->views[i]->folder) &&
                    one->views[i]->read_only == other->views[i]->read_only &&
                    one->views[i]->local_locks == other->views[i]->local_locks;
    return are_equal;
}
