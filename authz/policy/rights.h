/* rights.h: Checks what a profile grants on a worker's host: folders, programs, images, secrets and
 * network. */
#pragma once

#include "base/string_list.h"
#include "proto/error.h"
#include "proto/message.h"

#define ACCESS_SECRET "secret"

enum {
    RIGHT_READ = 1,
    RIGHT_WRITE = 2,
    RIGHT_DELETE = 4,
    RIGHT_EXECUTE = 8,
};

/* The rights that a workspace's or a mount's access stands for; 0 for any other word. */
unsigned rights_of_access(const char *access);

/* Checks those keys of a profile. `path` is for errors. */
int rights_validate(const PbProfile *profile, const char *path, struct error *error);

/* Whether an alias matches [a-z0-9][a-z0-9._-]{0,63}. */
int alias_check(const char *path, const char *alias, struct error *error);

/* Its workspaces, mounts and secrets, in that order and not yet resolved. */
PbConfirmation *rights_paths(const PbProfile *profile, struct arena *arena);

/* Whether only listed programs may start a job; and their names, executables first. */
bool rights_list_programs(const PbProfile *profile);
struct string_list rights_programs(const PbProfile *profile, struct arena *arena);

/* The image that a job gets if it asks for that one, with its digest if either pins one. NULL if
 * the profile does not permit it. */
const char *rights_grant_image(const PbProfile *profile, const char *asked);

/* Whether it says anything that only a sandbox can enforce. */
bool rights_need_sandbox(const PbProfile *profile);

/* The same bytes however the file was laid out. Empty if the profile grants nothing on a host. */
Bytes rights_pack(const PbProfile *profile, struct arena *arena);

/* Of two packed profiles: whether `later` still grants all that `earlier` did. */
bool rights_cover(Bytes later, Bytes earlier);
