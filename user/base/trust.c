#include "base/trust.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The kernel's limit on symbolic links in one path. */
#define MAX_LINKS 40
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

static bool id_from_environment(const char *name, uint32_t *id)
{
    const char *text = getenv(name);
    return text && parse_count(text, 0, UINT32_MAX, id);
}

bool sudo_caller(uid_t *uid, gid_t *gid)
{
    if (!id_from_environment("SUDO_GID", gid))
        *gid = (gid_t)-1;
    return geteuid() == 0 && id_from_environment("SUDO_UID", uid);
}

bool is_trusted_user(uid_t uid)
{
    uid_t caller = 0;
    gid_t group = 0;
    return uid == 0 || uid == geteuid() || (sudo_caller(&caller, &group) && uid == caller);
}

struct path_lookup {
    int fd;     /* the folder reached so far */
    char *path; /* owned */
    char *rest; /* of `path`; NULL at its end */
    uint32_t link_count;
    bool in_other_root; /* in another process's root, where even root's links mean something else */
};

static int move_to(struct path_lookup *walk, int fd)
{
    if (fd < 0)
        return error_code(errno);
    close(walk->fd);
    walk->fd = fd;
    return 0;
}

static bool is_in_proc(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* Reads the very link whose owner was checked, and puts its text before the rest of the path. */
static int expand_link(struct path_lookup *walk, int link_fd)
{
    char text[PATH_MAX];
    const ssize_t length = readlinkat(link_fd, "", text, sizeof(text));
    if (length <= 0)
        return error_code(errno);
    if (++walk->link_count > MAX_LINKS)
        return -ELOOP;
    char *path = xasprintf("%.*s/%s", (int)length, text, walk->rest ? walk->rest : "");
    free(walk->path);
    walk->path = walk->rest = path;
    return text[0] == '/' ? move_to(walk, open("/", FOLDER_FLAGS)) : 0;
}

static int step(struct path_lookup *walk, const char *name)
{
    /* Opening it as a folder comes first, because only that triggers an automount. */
    const int folder_fd = openat(walk->fd, name, FOLDER_FLAGS | O_NOFOLLOW);
    if (folder_fd >= 0 || errno != ENOTDIR)
        return move_to(walk, folder_fd);
    if (is_in_proc(walk->fd)) { /* its links are the kernel's own */
        walk->in_other_root |= strcmp(name, "root") == 0;
        return move_to(walk, openat(walk->fd, name, FOLDER_FLAGS));
    }
    const int fd = openat(walk->fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_code(errno);
    struct stat status;
    int result = -ENOTDIR;
    if (fstat(fd, &status) == 0 && S_ISLNK(status.st_mode))
        result =
            is_trusted_user(status.st_uid) && !walk->in_other_root ? expand_link(walk, fd) : -EXDEV;
    close(fd);
    return result;
}

int open_trusted_folder(const char *path)
{
    struct path_lookup walk = {.fd = open(path[0] == '/' ? "/" : ".", FOLDER_FLAGS)};
    if (walk.fd < 0)
        return error_code(errno);
    walk.path = walk.rest = xstrdup(path);
    int result = 0;
    while (walk.rest && !result) {
        const char *name = strsep(&walk.rest, "/");
        result = *name ? step(&walk, name) : 0;
    }
    free(walk.path);
    if (result)
        close(walk.fd);
    return result ? result : walk.fd;
}
