#include "proto/options/locations.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/text_file.h"
#include "proto/link/address.h"

#define STATE_MODE 0711
#define TOKEN_FILE_BYTES_MAX 4096

const struct option location_options[] = {
    {"config", 0, OPTION_TEXT, offsetof(struct locations, config), "FILE",
     "the configuration (SANDGATE_CONFIG; ~/.config/sandgate/sandgate.yaml)"},
    {"state", 0, OPTION_TEXT, offsetof(struct locations, state), "DIR",
     "the state folder (SANDGATE_STATE; ~/.local/state/sandgate)"},
    {"broker", 0, OPTION_TEXT, offsetof(struct locations, broker), "URL",
     "brokers, comma-separated, like tcp://127.0.0.1:7700 (SANDGATE_BROKER)"},
    {"token-file", 0, OPTION_TEXT, offsetof(struct locations, token_file), "FILE",
     "a file that holds your token (or the token in SANDGATE_TOKEN)"},
    {"ca-file", 0, OPTION_TEXT, offsetof(struct locations, ca_file), "FILE",
     "the authority that signed a broker's certificate (SANDGATE_CA_FILE)"},
    {0},
};

static char *option_or_variable(char *option, const char *variable)
{
    char *value = option != NULL ? option : getenv(variable);

    return text_is_empty(value) ? NULL : value;
}

static char *xdg_folder(const char *variable, const char *under_home, struct arena *arena)
{
    const char *named = getenv(variable);
    if (named != NULL && named[0] == '/')
        return arena_format(arena, "%s/sandgate", named);

    const char *home = getenv("HOME");
    if (text_is_empty(home)) {
        const struct passwd *user = getpwuid(geteuid());
        home = user != NULL ? user->pw_dir : "";
    }
    return arena_format(arena, "%s/%s/sandgate", home, under_home);
}

char *locations_config_place(const struct locations *locations, struct arena *arena)
{
    char *path = option_or_variable(locations->config, "SANDGATE_CONFIG");

    if (path != NULL)
        return path;
    return arena_format(arena, "%s/sandgate.yaml", xdg_folder("XDG_CONFIG_HOME", ".config", arena));
}

char *locations_config(const struct locations *locations, struct arena *arena)
{
    char *path = locations_config_place(locations, arena);
    bool is_named = option_or_variable(locations->config, "SANDGATE_CONFIG") != NULL;

    return is_named || faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? path : NULL;
}

char *locations_state(const struct locations *locations, struct arena *arena)
{
    char *path = option_or_variable(locations->state, "SANDGATE_STATE");

    return path_absolute(path != NULL ? path : xdg_folder("XDG_STATE_HOME", ".local/state", arena),
                         NULL, arena);
}

char *locations_user_cache(struct arena *arena)
{
    return path_absolute(xdg_folder("XDG_CACHE_HOME", ".cache", arena), NULL, arena);
}

int locations_state_make(const char *path)
{
    int status = folder_make_parents(AT_FDCWD, path, S_IRWXU);

    if (status == 0 && mkdir(path, STATE_MODE) == 0)
        status = errno_status(chmod(path, STATE_MODE));
    return status;
}

char *locations_named_broker(const struct locations *locations)
{
    /* An empty --broker still counts as given, so that passing an unset shell variable is an
     * error. */
    return locations->broker != NULL ? locations->broker
                                     : option_or_variable(NULL, "SANDGATE_BROKER");
}

char *locations_ca_file(const struct locations *locations)
{
    return option_or_variable(locations->ca_file, "SANDGATE_CA_FILE");
}

char *locations_socket(const char *state, struct arena *arena)
{
    return arena_format(arena, ADDRESS_IPC "%s/broker.sock", state);
}

int locations_token(const struct locations *locations, struct arena *arena, char **ret_token,
                    struct error *error)
{
    const char *source = locations->token_file != NULL ? locations->token_file : "SANDGATE_TOKEN";
    Bytes text = {.data = (uint8_t *)option_or_variable(NULL, "SANDGATE_TOKEN")};

    *ret_token = NULL;
    if (locations->token_file != NULL &&
        text_file_read(source, TOKEN_FILE_BYTES_MAX, arena, &text, error) < 0)
        return -EINVAL;
    return text.data != NULL
               ? text_file_parse_secret((char *)text.data, source, arena, ret_token, error)
               : 0;
}
