#include "clients/cli/policy/certificates.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/path.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-*"

/* Runs openssl in the folder. The `extra` arguments end with NULL. */
static int openssl_run(const char *folder, char *const *extra, struct arena *arena,
                       struct error *error)
{
    static const char *const common[] = {
        "openssl", "req",  "-config", "/dev/null", "-x509",    "-nodes",
        "-days",   "3650", "-newkey", "ec",        "-pkeyopt", "ec_paramgen_curve:P-256"};
    posix_spawn_file_actions_t actions;
    struct string_list argv = {0};
    int wait_status = 0;
    pid_t pid = 0;

    for (size_t i = 0; i < COUNT_OF(common); i++)
        string_list_add(&argv, arena, "%s", common[i]);
    for (; *extra != NULL; extra++)
        string_list_add(&argv, arena, "%s", *extra);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

    int failure =
        posix_spawnp(&pid, "openssl", &actions, NULL, string_list_terminate(&argv, arena), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure != 0 || waitpid(pid, &wait_status, 0) < 0 || wait_status != 0)
        return error_set(error, ERROR_INVALID_VALUE, folder, "could not be given certificates",
                         "Check that you may write there, and that the package openssl, 3.0 or "
                         "later, is installed");
    return 0;
}

/* Builds the certificate's alternative names. An IP address is also listed as a DNS name, because
 * NNG clients check only DNS names. */
static int names_join(const struct string_list *hosts, struct arena *arena, char **ret_list,
                      struct error *error)
{
    struct string_list names = {0};

    for (size_t i = 0; i < hosts->count; i++) {
        const char *host = hosts->items[i];

        if (text_is_empty(host) || host[strspn(host, NAME_CHARACTERS)] != '\0')
            return error_set(error, ERROR_INVALID_VALUE, host,
                             "is not a host's name or IPv4 address",
                             "Give each its own --host, with no port");
        string_list_add(&names, arena, "DNS:%s", host);
        if (host[strspn(host, "0123456789.")] == '\0')
            string_list_add(&names, arena, "IP:%s", host);
    }
    *ret_list = arena_format(arena, "subjectAltName=%s", string_list_join(&names, ",", arena));
    return 0;
}

int certificates_make(const char *folder, const struct string_list *hosts, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char *names = NULL;

    if (names_join(hosts, arena, &names, error) < 0)
        return -EINVAL;

    char *authority[] = {"-subj",   "/CN=Sandgate authority",
                         "-keyout", "ca.key",
                         "-out",    "ca.pem",
                         "-addext", "basicConstraints=critical,CA:TRUE",
                         "-addext", "keyUsage=critical,keyCertSign",
                         NULL};
    char *server[] = {"-subj",   "/CN=Sandgate broker",
                      "-keyout", "server.key",
                      "-out",    "server.pem",
                      "-CA",     "ca.pem",
                      "-CAkey",  "ca.key",
                      "-addext", "extendedKeyUsage=serverAuth",
                      "-addext", names,
                      NULL};
    int status = openssl_run(folder, authority, arena, error);
    if (status == 0)
        status = openssl_run(folder, server, arena, error);
    unlink(path_join(folder, "ca.key", arena));
    return status;
}
