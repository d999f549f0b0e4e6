#include "proto/codec/digest.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

static const char digits[] = "0123456789abcdef";

/* Aborts if OpenSSL fails. Continuing with an invalid digest could make all tokens compare
 * equal. */
static void success_require(bool has_succeeded)
{
    if (!has_succeeded)
        abort();
}

static char *hash_format(const unsigned char hash[SHA256_DIGEST_LENGTH],
                         char text[DIGEST_TEXT_SIZE])
{
    char *next = text;

    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        *next++ = digits[hash[i] >> 4];
        *next++ = digits[hash[i] & 15];
    }
    *next = '\0';
    return text;
}

char *digest_of(Bytes bytes, char text[DIGEST_TEXT_SIZE])
{
    unsigned char hash[SHA256_DIGEST_LENGTH];

    success_require(SHA256(bytes.data, bytes.len, hash) != NULL);
    return hash_format(hash, text);
}

int digest_of_file(int fd, char text[DIGEST_TEXT_SIZE])
{
    EVP_MD_CTX *context = memory_require(EVP_MD_CTX_new());
    unsigned char hash[SHA256_DIGEST_LENGTH];
    char buffer[64 * KIB];
    ssize_t got;

    success_require(EVP_DigestInit(context, EVP_sha256()));
    while ((got = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof(buffer)))) > 0)
        success_require(EVP_DigestUpdate(context, buffer, (size_t)got));

    int status = errno_status(got);
    success_require(EVP_DigestFinal(context, hash, NULL));
    EVP_MD_CTX_free(context);
    if (status == 0)
        hash_format(hash, text);
    return status;
}

bool digest_is_valid(const char *text)
{
    return strlen(text) == DIGEST_TEXT_SIZE - 1 && strspn(text, digits) == DIGEST_TEXT_SIZE - 1;
}
