#include "cli/series_names.h"

#include "base/output_file.h"
#include "base/trust.h"
#include "base/vec.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Both point into the path. The number goes before the extension. */
struct name_parts {
    const char *name;
    const char *extension;
};

struct earlier_files {
    VEC(const char *) current;
    VEC(const char *) old;
    struct arena names;
};

static bool takes_number(const char *path)
{
    return path && strcmp(path, "-") != 0 && strncmp(path, "/dev/", strlen("/dev/")) != 0;
}

static struct name_parts split(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    if (dot && strcmp(dot, ".gz") == 0) {
        const char *earlier = memrchr(name, '.', (size_t)(dot - name));
        dot = earlier ? earlier : dot;
    }
    return (struct name_parts){name, dot && dot != name ? dot : strchr(name, '\0')};
}

const char *series_name(struct arena *names, const char *path, uint32_t number)
{
    if (!number || !takes_number(path))
        return path;
    const char *extension = split(path).extension;
    return arena_printf(names, "%.*s.%u%s", (int)(extension - path), path, number, extension);
}

/* What follows the name of a snapshot at the start of `name`; NULL if none is there. */
static const char *after_snapshot_name(const char *name, struct name_parts parts)
{
    const size_t stem_length = (size_t)(parts.extension - parts.name);
    if (strncmp(name, parts.name, stem_length) != 0 || name[stem_length] != '.')
        return NULL;
    const char *number = name + stem_length + 1;
    const char *rest = number + strspn(number, "0123456789");
    const size_t extension_length = strlen(parts.extension);
    if (rest == number || *number == '0' || strncmp(rest, parts.extension, extension_length) != 0)
        return NULL;
    return rest + extension_length;
}

static void find_earlier(DIR *folder, struct name_parts parts, struct earlier_files *found)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *suffix = after_snapshot_name(entry->d_name, parts);
        struct stat status;
        if (!suffix || fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        const char *name = arena_text(&found->names, entry->d_name, strlen(entry->d_name));
        if (!*suffix)
            *vec_add(&found->current) = name;
        else if (strcmp(suffix, OLD_SUFFIX) == 0)
            *vec_add(&found->old) = name;
    }
}

static int move_aside(int folder_fd, struct earlier_files *found, struct error *error)
{
    vec_foreach(name, &found->old)
        if (unlinkat(folder_fd, *name, 0) != 0)
            return error_set(error, errno, "cannot remove %s (%s); choose another name or folder",
                             *name, strerror(errno));
    vec_foreach(name, &found->current) {
        const char *old = arena_printf(&found->names, "%s" OLD_SUFFIX, *name);
        if (renameat(folder_fd, *name, folder_fd, old) != 0)
            return error_set(error, errno,
                             "cannot move the earlier %s aside (%s); choose another name or folder",
                             *name, strerror(errno));
    }
    return 0;
}

/* NULL for a folder that we may write to but not read. */
static DIR *list_folder(const char *path, struct name_parts parts)
{
    char *name = xasprintf("%.*s.", (int)(parts.name - path), path);
    const int path_fd = open_trusted_folder(name);
    free(name);
    if (path_fd < 0)
        return NULL;
    const int fd = openat(path_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    close(path_fd);
    return fd < 0 ? NULL : fdopendir(fd);
}

int series_move_aside(const char *path, const struct notifier *notifier, struct error *error)
{
    if (!takes_number(path))
        return 0;
    const struct name_parts parts = split(path);
    DIR *folder = list_folder(path, parts);
    if (!folder)
        return 0;
    struct earlier_files found = {0};
    find_earlier(folder, parts, &found);
    const int result = found.current.count ? move_aside(dirfd(folder), &found, error) : 0;
    if (found.current.count && !result)
        notify(notifier, "moved an earlier series to %.*s.*%s" OLD_SUFFIX,
               (int)(parts.extension - path), path, parts.extension);
    closedir(folder);
    vec_fini(&found.current);
    vec_fini(&found.old);
    arena_fini(&found.names);
    return result;
}
