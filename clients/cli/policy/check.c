/* These commands check a configuration, and make the broker load it. */
#include <openssl/pem.h>

#include "authz/config/advice.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "clients/chat/settings.h"
#include "clients/cli/policy/offline.h"

static void warnings_print(char *const *warnings, size_t count)
{
    char line[1024];

    for (size_t i = 0; i < count; i++) {
        text_copy_printable(line, sizeof(line), warnings[i]);
        printf("warning: %s\n", line);
    }
}

DEFINE_RELEASE(BIO *, BIO_free)
DEFINE_RELEASE(X509 *, X509_free)
DEFINE_RELEASE(EVP_PKEY *, EVP_PKEY_free)

/* Files that cannot be read get only a warning, because this may not be the broker's host. */
static int tls_check(const PbTls *tls, const char *folder, struct arena *arena,
                     struct string_list *warnings, struct error *error)
{
    const char *paths[] = {path_absolute(tls->cert, folder, arena),
                           path_absolute(tls->key, folder, arena)};
    AUTO(BIO_free) BIO *certificate_file = BIO_new_file(paths[0], "r");
    AUTO(BIO_free) BIO *key_file = BIO_new_file(paths[1], "r");

    if (certificate_file == NULL || key_file == NULL) {
        string_list_add(warnings, arena, "tls: the broker needs '%s', which cannot be read here.",
                        paths[certificate_file != NULL]);
        return 0;
    }

    AUTO(X509_free) X509 *certificate = PEM_read_bio_X509_AUX(certificate_file, NULL, NULL, "");
    AUTO(EVP_PKEY_free) EVP_PKEY *key = PEM_read_bio_PrivateKey(key_file, NULL, NULL, "");
    if (certificate != NULL && key != NULL && X509_check_private_key(certificate, key) == 1)
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, "tls", "does not name a certificate and its key",
                     "Give it two PEM files, saved as UTF-8 and with no password");
}

/* Makes the checks that commands make only when they start. */
static int files_check(struct invocation *invocation, const struct policy *policy,
                       struct string_list *warnings)
{
    struct arena *arena = invocation->arena;
    const char *path = locations_config_place(&invocation->locations, arena);
    const char *folder = path_folder(path_absolute(path, NULL, arena), arena);

    if (policy->config->tls != NULL &&
        tls_check(policy->config->tls, folder, arena, warnings, &invocation->error) < 0)
        return -EINVAL;
    return chat_settings_check(policy, folder, arena, warnings, &invocation->error);
}

static int check_run(struct invocation *invocation)
{
    AUTO(policy_free) struct policy *policy = NULL;

    if (offline_policy_load(invocation, &policy) < 0)
        return -EINVAL;

    struct string_list warnings = advice_for(policy, invocation->arena);
    if (files_check(invocation, policy, &warnings) < 0)
        return -EINVAL;
    warnings_print(warnings.items, warnings.count);
    printf("The policy %.*s is valid, with %zu %s.\n", FINGERPRINT_SHORT_LENGTH,
           policy->fingerprint, warnings.count, warnings.count == 1 ? "warning" : "warnings");
    return EXIT_SUCCESS;
}

const struct command policy_check_command = {
    .name = "policy check",
    .summary = "check the configuration, without a broker",
    .details =
        "Reads the configuration and the sandgate.local.yaml beside it. Exits with 125 if a "
        "broker\n"
        "or the chat bridge would refuse them, and warns of policy that contradicts itself.\n",
    .run = check_run,
};

static int reload_run(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    PbReloadResponse *response = NULL;

    if (invocation_call(invocation, CALL_RELOAD, pb_reload_request_new(arena), arena, &response) <
        0) {
        if (error_is(&invocation->error, ERROR_CONFIG_INVALID))
            log_line("The old policy stays in force.");
        return -EREMOTEIO;
    }
    if (invocation->json) {
        json_print(response);
        return EXIT_SUCCESS;
    }
    warnings_print(response->warnings, response->n_warnings);
    printf("The policy %s is %s in force.\n", response->policy,
           response->changed ? "now" : "still");
    return EXIT_SUCCESS;
}

const struct command reload_command = {
    .name = "reload",
    .summary = "make the broker read its configuration again",
    .details = "Swaps the broker's whole policy for what its files now say, or keeps the old one "
               "and says\n"
               "why. Jobs whose rights have gone are stopped. Needs the route policy:reload.\n",
    .json_help = "print JSON",
    .run = reload_run,
};
