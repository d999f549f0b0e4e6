#include "proto/model/sandbox_store_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define VERSION_PREFIX "1 "

char *sandbox_store_file_path(const char *state_path, const char *name, struct arena *arena)
{
    return arena_format(arena, "%s/held/%s/shelf", state_path, name);
}

int sandbox_store_file_read(const char *path, char ret_id[IDENTIFIER_SIZE])
{
    char text[2 * IDENTIFIER_SIZE];
    int status = file_peek(AT_FDCWD, path, text, sizeof(text));

    if (status < 0)
        return status;
    if (!text_starts_with(text, VERSION_PREFIX))
        return text_is_empty(text) ? -ENODATA : -EPROTO;

    text[strcspn(text, "\n")] = '\0';
    text_copy(ret_id, IDENTIFIER_SIZE, text + strlen(VERSION_PREFIX));
    return 0;
}

int sandbox_store_file_write(int fd, const char *id)
{
    char text[2 * IDENTIFIER_SIZE];

    snprintf(text, sizeof(text), VERSION_PREFIX "%s\n", id);

    int status = fd_write_all(fd, text, strlen(text));
    return status < 0 ? status : errno_status(fsync(fd));
}
