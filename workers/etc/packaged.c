#include "workers/etc/packaged.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define DATABASE_BYTES_MAX (256 * MIB)
#define MD5_BYTES 16
#define MD5_DIGITS 32

static void digest_add(struct index *digests, const char *path, char *digest)
{
    if (strspn(digest, "0123456789abcdef") < MD5_DIGITS || index_find(digests, path) != NULL)
        return;
    digest[MD5_DIGITS] = '\0';
    index_add(digests, path, digest);
}

/* The lines of a package's "Conffiles" field have the form " /etc/PATH DIGEST [FLAG]". */
static void dpkg_line_add(struct index *digests, char *line)
{
    char *space = text_starts_with(line, " /etc/") ? strchr(line + 1, ' ') : NULL;

    if (space != NULL) {
        *space = '\0';
        digest_add(digests, line + 1, space + 1);
    }
}

/* Each line has the form "DIGEST  /etc/PATH". */
static void ucf_line_add(struct index *digests, char *line)
{
    const char *path = strstr(line, " /etc/");

    if (path != NULL)
        digest_add(digests, path + 1, line);
}

static void lines_add(struct index *digests, const char *path,
                      void (*add)(struct index *digests, char *line), struct arena *arena)
{
    char *rest = NULL;

    file_read(AT_FDCWD, path, arena, DATABASE_BYTES_MAX, &rest, NULL);
    for (char *line; (line = strsep(&rest, "\n")) != NULL;)
        add(digests, line);
}

void packaged_load(struct index *digests, struct arena *arena)
{
    lines_add(digests, UCF_DIGESTS_PATH, ucf_line_add, arena);
    lines_add(digests, DPKG_STATUS_PATH, dpkg_line_add, arena);
}

bool packaged_matches(const struct index *digests, const char *path, Bytes content)
{
    const char *recorded = index_find(digests, path);
    unsigned char expected[MD5_BYTES];
    unsigned char actual[EVP_MAX_MD_SIZE];

    /* "-fips" keeps MD5 available on a host that allows only approved algorithms by default. */
    return recorded != NULL && OPENSSL_hexstr2buf_ex(expected, MD5_BYTES, NULL, recorded, '\0') &&
           EVP_Q_digest(NULL, "MD5", "-fips", content.data, content.len, actual, NULL) &&
           memcmp(expected, actual, MD5_BYTES) == 0;
}
