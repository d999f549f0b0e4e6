/* grant_private.h: Defines a grant's members, which only gate.c and grant.c may use. */
#pragma once

#include "authz/grant.h"

struct grant {
    enum permission permission;
    bool covers_any_job;
    struct grant_parameters parameters;
};
