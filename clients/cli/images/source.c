#include "clients/cli/images/source.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define REGISTRY_PREFIX "docker://"

/* skopeo uses these prefixes to name a path's format. They are ignored, because the format is
 * detected from the contents. */
static const char *const path_prefixes[] = {"oci:", "oci-archive:", "docker-archive:"};

/* This records which archive formats the file names in an archive indicate. */
struct formats {
    bool is_docker;
    bool is_oci;
};

static int name_validate(struct image_import *import, const char *name, void *context)
{
    struct formats *formats = context;
    const char *bare = text_starts_with(name, "./") ? name + strlen("./") : name;

    formats->is_docker |= text_equal(bare, "manifest.json");
    formats->is_oci |= text_equal(bare, "oci-layout");
    if (!path_climbs(name))
        return 0;
    return image_import_refuse(import, arena_format(import->arena, "the path '%s' leads outside it",
                                                    text_shorten(import->arena, name, 100)));
}

static int archive_examine(struct image_import *import, const char *path, bool is_layer,
                           struct formats *formats)
{
    const char *const argv[] = {
        "tar", "--list", "--absolute-names", "--force-local", "--quoting-style=escape", "--file",
        path,  NULL};

    /* tar may fail on a layer, because 'umoci insert' makes layers with no end marker. A damaged
     * layer is caught by its digest. */
    return tool_run(import, &(struct tool_call){argv, .may_fail = is_layer,
                                                .on_line = name_validate, .context = formats});
}

int source_validate_layer(struct image_import *import, const char *path)
{
    return archive_examine(import, path, true, &(struct formats){0});
}

static int image_copy(struct image_import *import, const char *origin, bool is_insecure)
{
    return tool_run_words(import, "skopeo", "--tmpdir=.", "copy", "--quiet", "--remove-signatures",
                          /* umoci cannot read zstd, so such layers are compressed again. */
                          "--dest-compress-format=gzip",
                          is_insecure ? "--src-tls-verify=false" : "--src-tls-verify=true", origin,
                          arena_format(import->arena, "oci:%s", LAYOUT_IMAGE));
}

/* Makes an empty image with no timestamps, so that the same files always give the same digest. */
static int blank_make(struct image_import *import)
{
    int status = tool_run_words(import, "umoci", "init", "--layout", LAYOUT_NAME);

    if (status == 0)
        status = tool_run_words(import, "umoci", "new", "--image", LAYOUT_IMAGE);
    if (status < 0)
        return status;
    return tool_run_words(import, "umoci", "config", "--image", LAYOUT_IMAGE, "--no-history",
                          "--created=1970-01-01T00:00:00Z");
}

static bool folder_has(const char *path, const char *name, struct arena *arena)
{
    return faccessat(AT_FDCWD, path_join(path, name, arena), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A root may have a Dockerfile too, left there by its build. */
static bool folder_is_build_context(const char *path, struct arena *arena)
{
    return (folder_has(path, "Dockerfile", arena) || folder_has(path, "Containerfile", arena)) &&
           !folder_has(path, "bin/sh", arena) && !folder_has(path, "etc/passwd", arena);
}

static int folder_fetch(struct image_import *import, const char *path, const char *tag)
{
    struct arena *arena = import->arena;

    if (access(path_join(path, "oci-layout", arena), F_OK) == 0)
        return image_copy(import, arena_format(arena, "oci:" SOURCE_LINK_NAME "%s", tag), false);
    if (!text_is_empty(tag))
        return image_import_refuse(import, "a plain folder has no tags");
    if (folder_is_build_context(path, arena))
        return image_import_refuse(import, "it holds a Dockerfile, and not a root's files; build "
                                           "the image with Docker or Buildah, and add that");
    if (path_is_within(import->folder, path))
        return image_import_refuse(import, "it holds Sandgate's own state folder");

    int status = blank_make(import);
    if (status < 0)
        return status;
    return tool_run_words(import, "umoci", "insert", "--image", LAYOUT_IMAGE, "--no-history",
                          geteuid() == 0 ? "--rootless=false" : "--rootless", path, "/");
}

static int archive_fetch(struct image_import *import, const char *tag)
{
    struct formats formats = {0};
    int status = archive_examine(import, SOURCE_LINK_NAME, false, &formats);

    if (status < 0)
        return status;
    if (!formats.is_docker && !formats.is_oci)
        return image_import_refuse(import, "it is not an OCI or a Docker archive; if it holds a "
                                           "root's files, unpack it and add the folder");
    return image_copy(import,
                      arena_format(import->arena, "%s-archive:" SOURCE_LINK_NAME "%s",
                                   formats.is_docker ? "docker" : "oci", tag),
                      false);
}

/* Splits PATH[:TAG] at the first colon that leaves an existing path. The returned tag includes its
 * colon. */
static const char *path_find(const char *text, struct arena *arena, const char **ret_tag)
{
    for (size_t i = 0; i < COUNT_OF(path_prefixes); i++)
        if (text_starts_with(text, path_prefixes[i]) && access(text, F_OK) < 0 &&
            strpbrk(text, "/.") != NULL)
            text += strlen(path_prefixes[i]);

    const char *path = path_canonical(text, arena);
    *ret_tag = "";
    for (const char *colon = strchr(text, ':'); path == NULL && colon != NULL;
         colon = strchr(colon + 1, ':')) {
        path = path_canonical(arena_copy(arena, text, (size_t)(colon - text)), arena);
        *ret_tag = colon;
    }
    return path;
}

int source_fetch(struct image_import *import, bool is_insecure)
{
    const char *tag = NULL;
    struct stat facts;

    if (text_starts_with(import->source, REGISTRY_PREFIX))
        return image_copy(import, import->source, is_insecure);

    const char *path = path_find(import->source, import->arena, &tag);
    if (path == NULL)
        return image_import_refuse(
            import,
            "there is no such file or folder, and a registry's image starts with " REGISTRY_PREFIX);
    if (stat(path, &facts) < 0 ||
        symlink(path, path_join(import->folder, SOURCE_LINK_NAME, import->arena)) < 0)
        return image_import_refuse(import, strerror(errno));
    if (S_ISDIR(facts.st_mode))
        return folder_fetch(import, path, tag);
    return S_ISREG(facts.st_mode) ? archive_fetch(import, tag)
                                  : image_import_refuse(import, "it is not a file or a folder");
}
