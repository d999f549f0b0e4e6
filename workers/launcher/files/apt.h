/* apt.h: Lets apt work where an image's root cannot become another user. By default apt downloads
 * as the user _apt, and fails if it cannot. */
#pragma once
#include <stdbool.h>

#define APT_CONFIG_VARIABLE "APT_CONFIG"
#define APT_CONFIG_PATH "/dev/apt.conf"

/* Writes apt's settings into a sandbox. The caller's working folder is that sandbox's root. */
int apt_config_create(void);

/* Says whether the caller's sandbox has both those settings and apt. */
bool apt_config_is_needed(void);
