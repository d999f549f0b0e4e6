/* apt.h: Lets apt work where an image's root cannot become another user. By default apt downloads
 * as the user _apt, and fails if it cannot. */
#pragma once

/* Writes apt's settings into a sandbox's /dev. The caller's folder is the sandbox's root. */
int apt_config_create(void);

/* Names those settings in the caller's environment, if the sandbox has both them and apt. */
void apt_config_export(void);
