#include "authz/digest.h"

#include <openssl/sha.h>

char *digest_of(Bytes bytes, char text[DIGEST_TEXT_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    unsigned char hash[SHA256_DIGEST_LENGTH];
    char *next = text;

    if (SHA256(bytes.data, bytes.len, hash) == NULL)
        abort(); /* A digest that is not one would make every token the same token. */
    for (size_t i = 0; i < sizeof(hash); i++) {
        *next++ = digits[hash[i] >> 4];
        *next++ = digits[hash[i] & 15];
    }
    *next = '\0';
    return text;
}
