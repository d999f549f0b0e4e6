#include "workers/launcher/files/apt.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"

#define CONFIG_TEXT "APT::Sandbox::User \"root\";\n"

int apt_config_create(void)
{
    return file_create(AT_FDCWD, "." APT_CONFIG_PATH, 0444, CONFIG_TEXT, strlen(CONFIG_TEXT));
}

bool apt_config_is_needed(void)
{
    return access(APT_CONFIG_PATH, F_OK) == 0 && access("/etc/apt", F_OK) == 0;
}
