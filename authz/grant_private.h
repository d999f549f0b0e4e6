/* grant_private.h: for gate.c and grant.c alone. */
#pragma once

#include "authz/grant.h"

struct grant {
    enum permission permission;
    bool covers_any_job;
    struct terms terms;
};
