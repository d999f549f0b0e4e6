#include "proto/model/image.h"

#include "base/text.h"

#define NAME_START "abcdefghijklmnopqrstuvwxyz0123456789"

bool image_digest_is_valid(const char *digest)
{
    if (!text_starts_with(digest, IMAGE_DIGEST_PREFIX))
        return false;

    const char *digits = digest + strlen(IMAGE_DIGEST_PREFIX);
    return strlen(digits) == IMAGE_DIGEST_DIGITS &&
           strspn(digits, "0123456789abcdef") == IMAGE_DIGEST_DIGITS;
}

int image_reference_check(const char *field, const char *reference, struct error *error)
{
    size_t length = strspn(reference, NAME_START "._-");
    const char *rest = reference + length;

    if (strspn(reference, NAME_START) > 0 && length <= IMAGE_NAME_BYTES_MAX &&
        (*rest == '\0' || (*rest == '@' && image_digest_is_valid(rest + 1))))
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, field, "is not the name of an image",
                     "Use one from 'sandgate image list': up to 64 lower-case letters, digits and "
                     "._-, and then @sha256:DIGEST if you wish");
}

bool image_matches(const char *wanted, const char *reference)
{
    size_t length = strlen(wanted);

    return strncmp(wanted, reference, length) == 0 &&
           (reference[length] == '\0' || reference[length] == '@');
}

bool image_is_pinned(const char *reference)
{
    return strchr(reference, '@') != NULL;
}

bool image_names_equal(const char *one, const char *other)
{
    size_t length = strcspn(one, "@");

    return length == strcspn(other, "@") && strncmp(one, other, length) == 0;
}

bool images_have(const struct string_list *references, const char *wanted)
{
    for (size_t i = 0; i < references->count; i++)
        if (image_matches(wanted, references->items[i]))
            return true;
    return false;
}
