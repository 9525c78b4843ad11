#include "base/output_file.h"

#include "base/alloc.h"
#include "base/trust.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* Outputs hold other processes' stacks and names, and the addresses of root's. */
#define PRIVATE_MODE 0600

struct output_file {
    int fd;
    int folder_fd; /* held, so that the file lands where it was checked; -1 if written in place */
    char *path;
    const char *leaf;   /* within `path` */
    char temporary[48]; /* its name in the folder until the commit; empty while it has none */
    char
        earlier[NAME_MAX + 1]; /* the temporary name of the file that this one replaces; or empty */
    bool has_name;
    bool keeps_earlier; /* as NAME.old */
    struct output_file *next;
};

/* The files that are open. The lock also covers their names, on disk and here. */
static struct output_file *open_files;
static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *remedy_for(int code)
{
    switch (code) {
    case ENOENT:
    case ENOTDIR:
        return "Create the folder, or choose another place.";
    case EACCES:
    case EPERM:
    case EROFS:
        return "Choose a place that you may write to.";
    case ENOSPC:
    case EDQUOT:
        return "Free some space, or choose another file system.";
    case EFBIG:
        return "Raise the file size limit (ulimit -f), or record less.";
    case EISDIR:
        return "Name a file, not a folder.";
    case EPIPE:
        return "Keep its reader running to the end.";
    default:
        return "Choose another place.";
    }
}

int write_error(struct error *error, int positive_errno, const char *name)
{
    return error_set(error, positive_errno, "cannot write %s: %s. %s", name,
                     strerror(positive_errno), remedy_for(positive_errno));
}

int flush_stream(FILE *out, const char *name, struct error *error)
{
    return fflush(out) != 0 || ferror(out) ? write_error(error, errno, name) : 0;
}

int write_all(int fd, const void *bytes, size_t size_bytes)
{
    for (const uint8_t *next = bytes; size_bytes;) {
        const ssize_t written = write(fd, next, size_bytes);
        if (written > 0) {
            next += written;
            size_bytes -= (size_t)written;
        } else if (written == 0) {
            return -EIO;
        } else if (errno == EAGAIN) { /* an inherited descriptor may be non-blocking */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return error_code(errno);
        }
    }
    return 0;
}

/* The descriptor that a path such as /dev/stdout stands for, or -1. */
static int named_descriptor(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    if (strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    uint32_t fd = 0;
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (strncmp(path, folders[i], strlen(folders[i])) == 0 &&
            parse_count(path + strlen(folders[i]), 0, INT_MAX, &fd))
            return (int)fd;
    return -1;
}

/* Opening the path anew would lose the position, and O_APPEND, of a shell's redirection. */
static int open_descriptor(struct output_file *file, int fd, struct error *error)
{
    file->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (file->fd < 0)
        return write_error(error, errno, file->path);
    if ((fcntl(file->fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return write_error(error, EBADF, file->path);
    return 0;
}

static bool is_stream(const struct stat *status)
{
    return S_ISCHR(status->st_mode) || S_ISFIFO(status->st_mode);
}

/* Another user's FIFO: its reader could block us for ever, and would get what we write. */
static bool is_planted_fifo(const struct stat *status)
{
    return S_ISFIFO(status->st_mode) && !is_trusted_user(status->st_uid);
}

static int open_stream(struct output_file *file, struct error *error)
{
    file->fd = openat(file->folder_fd, file->leaf,
                      O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (file->fd < 0 && errno == ENXIO)
        return error_set(error, ENXIO,
                         "cannot write %s: nothing reads from it. Start its reader first.",
                         file->path);
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) < 0 || fcntl(file->fd, F_SETFL, 0) < 0)
        return write_error(error, errno, file->path);
    if (!is_stream(&status) || is_planted_fifo(&status)) /* swapped since we looked */
        return write_error(error, EEXIST, file->path);
    close(file->folder_fd);
    file->folder_fd = -1;
    return 0;
}

static uint64_t random_number(const struct output_file *file)
{
    uint64_t random = (uintptr_t)file;
    if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
        random ^= (uint64_t)getpid();
    return random;
}

static void choose_temporary_name(struct output_file *file)
{
    snprintf(file->temporary, sizeof(file->temporary), ".hybridtrace-%016" PRIx64,
             random_number(file));
}

struct descriptor_path {
    char text[32];
};

static struct descriptor_path path_of_descriptor(int fd)
{
    struct descriptor_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

/* Failing is harmless: some file systems have no owners. */
static bool give_to_sudo_user(int fd)
{
    uid_t uid = 0;
    gid_t gid = 0;
    return sudo_caller(&uid, &gid) && fchown(fd, uid, gid) == 0;
}

/* A file without a name leaves nothing behind if we are killed. Naming it later needs /proc. */
static int open_new(struct output_file *file, struct error *error)
{
    file->fd = openat(file->folder_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, PRIVATE_MODE);
    if (file->fd >= 0 && access(path_of_descriptor(file->fd).text, F_OK) < 0) {
        close(file->fd);
        file->fd = -1;
    }
    if (file->fd >= 0)
        return 0;
    pthread_mutex_lock(&names_lock);
    choose_temporary_name(file);
    file->fd = openat(file->folder_fd, file->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC,
                      PRIVATE_MODE);
    const int result = file->fd < 0 ? write_error(error, errno, file->path) : 0;
    if (result)
        file->temporary[0] = '\0';
    pthread_mutex_unlock(&names_lock);
    return result;
}

/* 0, or why the rename over this file would fail or go against its owner's wish. */
static int check_replaceable(const struct output_file *file, const struct stat *old)
{
    struct stat folder;
    if (fstat(file->folder_fd, &folder) < 0)
        return errno;
    const uid_t user = geteuid();
    if ((folder.st_mode & S_ISVTX) && user != 0 && user != old->st_uid && user != folder.st_uid)
        return EPERM;
    struct statx extra;
    const uint64_t fixed = STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND | STATX_ATTR_MOUNT_ROOT;
    if (statx(file->folder_fd, file->leaf, AT_SYMLINK_NOFOLLOW, 0, &extra) == 0 &&
        (extra.stx_attributes & fixed))
        return EPERM;
    return user == old->st_uid && user != 0 && !(old->st_mode & S_IWUSR) ? EACCES : 0;
}

static int open_folder(struct output_file *file, struct error *error)
{
    const char *slash = strrchr(file->path, '/');
    file->leaf = slash ? slash + 1 : file->path;
    if (!*file->leaf)
        return write_error(error, EISDIR, slash ? file->path : "an empty path");
    char *folder = xasprintf("%.*s.", (int)(file->leaf - file->path), file->path);
    file->folder_fd = open_trusted_folder(folder);
    free(folder);
    if (file->folder_fd == -EXDEV)
        return error_set(error, ELOOP,
                         "cannot write %s: its path goes through another user's symbolic link. "
                         "Name the real folder.",
                         file->path);
    return file->folder_fd < 0 ? write_error(error, -file->folder_fd, file->path) : 0;
}

static int open_path(struct output_file *file, struct error *error)
{
    const int result = open_folder(file, error);
    if (result < 0)
        return result;
    struct stat old;
    if (fstatat(file->folder_fd, file->leaf, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? open_new(file, error) : write_error(error, errno, file->path);
    if (is_planted_fifo(&old))
        return error_set(error, EPERM,
                         "cannot write %s: it is another user's FIFO. Remove it, or choose another "
                         "name.",
                         file->path);
    if (is_stream(&old))
        return open_stream(file, error);
    if (S_ISDIR(old.st_mode))
        return write_error(error, EISDIR, file->path);
    if (S_ISLNK(old.st_mode))
        return error_set(error, ELOOP,
                         "cannot write %s: it is a symbolic link. Remove it, or name its target.",
                         file->path);
    if (!S_ISREG(old.st_mode))
        return error_set(error, EINVAL,
                         "cannot write %s: it is a disk or a socket. Name a file or a pipe.",
                         file->path);
    const int code = check_replaceable(file, &old);
    return code ? write_error(error, code, file->path) : open_new(file, error);
}

int output_file_open(const char *path, struct output_file **out, struct error *error)
{
    struct output_file *file = xmalloc(sizeof(*file));
    *file = (struct output_file){.fd = -1, .folder_fd = -1, .path = xstrdup(path)};
    pthread_mutex_lock(&names_lock);
    file->next = open_files;
    open_files = file;
    pthread_mutex_unlock(&names_lock);
    const int fd = named_descriptor(path);
    const int result = fd >= 0 ? open_descriptor(file, fd, error) : open_path(file, error);
    if (result < 0) {
        output_file_close(file);
        file = NULL;
    }
    *out = file;
    return result;
}

int output_file_fd(const struct output_file *file)
{
    return file->fd;
}

const char *output_file_path(const struct output_file *file)
{
    return file->path;
}

void output_file_keep_earlier(struct output_file *file)
{
    file->keeps_earlier = true;
}

bool output_file_is_in_place(const struct output_file *file)
{
    return file->folder_fd < 0;
}

/* These three give 0 or an errno. */
static int link_temporary(struct output_file *file)
{
    if (file->temporary[0])
        return 0;
    choose_temporary_name(file);
    if (linkat(AT_FDCWD, path_of_descriptor(file->fd).text, file->folder_fd, file->temporary,
               AT_SYMLINK_FOLLOW) == 0)
        return 0;
    file->temporary[0] = '\0';
    return errno;
}

static int set_earlier_aside(struct output_file *file)
{
    snprintf(file->earlier, sizeof(file->earlier), "%.200s.earlier-%08" PRIx32, file->leaf,
             (uint32_t)random_number(file));
    if (renameat(file->folder_fd, file->leaf, file->folder_fd, file->earlier) == 0)
        return 0;
    file->earlier[0] = '\0';
    return errno == ENOENT ? 0 : errno;
}

static int rename_earlier_to_old(const struct output_file *file)
{
    char old[NAME_MAX + sizeof(OLD_SUFFIX)];
    snprintf(old, sizeof(old), "%s" OLD_SUFFIX, file->leaf);
    const bool is_moved = renameat(file->folder_fd, file->leaf, file->folder_fd, old) == 0;
    return is_moved || errno == ENOENT ? 0 : errno;
}

static int take_name(struct output_file *file, bool is_final, struct error *error)
{
    pthread_mutex_lock(&names_lock);
    int code = file->has_name ? 0 : link_temporary(file);
    if (!code && !is_final && !file->has_name)
        code = set_earlier_aside(file);
    if (!code && file->keeps_earlier && !file->has_name)
        code = rename_earlier_to_old(file);
    if (!code && !file->has_name) {
        give_to_sudo_user(file->fd);
        file->has_name =
            renameat(file->folder_fd, file->temporary, file->folder_fd, file->leaf) == 0;
        code = file->has_name ? 0 : errno;
    }
    if (!code && is_final && file->earlier[0]) {
        unlinkat(file->folder_fd, file->earlier, 0);
        file->earlier[0] = '\0';
    }
    pthread_mutex_unlock(&names_lock);
    return code ? write_error(error, code, file->path) : 0;
}

int output_file_show(struct output_file *file, struct error *error)
{
    return output_file_is_in_place(file) ? 0 : take_name(file, false, error);
}

int output_file_commit(struct output_file *file, struct error *error)
{
    if (output_file_is_in_place(file))
        return 0;
    /* Network file systems report failed writes when a descriptor is closed. */
    const int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0 && close(copy) < 0 && errno != EINTR)
        return write_error(error, errno, file->path);
    return take_name(file, true, error);
}

void output_file_salvage(struct output_file *file)
{
    pthread_mutex_lock(&names_lock);
    if (file->earlier[0]) {
        const int folder_length = (int)(file->leaf - file->path);
        char *path = xasprintf("%.*s%.200s.cut-%08" PRIx32, folder_length, file->path, file->leaf,
                               (uint32_t)random_number(file));
        if (renameat(file->folder_fd, file->leaf, file->folder_fd, path + folder_length) == 0) {
            renameat(file->folder_fd, file->earlier, file->folder_fd, file->leaf);
            free(file->path);
            file->path = path;
            file->leaf = path + folder_length;
        } else {
            free(path);
        }
        file->earlier[0] = '\0';
    }
    pthread_mutex_unlock(&names_lock);
}

void output_file_remove(const struct output_file *file)
{
    if (file->has_name)
        unlinkat(file->folder_fd, file->leaf, 0);
}

/* Does nothing after a commit. */
static void undo(const struct output_file *file)
{
    if (!file->has_name && file->temporary[0])
        unlinkat(file->folder_fd, file->temporary, 0);
    if (file->earlier[0])
        renameat(file->folder_fd, file->earlier, file->folder_fd, file->leaf);
}

void output_files_abandon(void)
{
    pthread_mutex_lock(&names_lock);
    for (const struct output_file *file = open_files; file; file = file->next)
        if (!file->has_name)
            undo(file);
}

void output_file_close(struct output_file *file)
{
    if (!file)
        return;
    pthread_mutex_lock(&names_lock);
    undo(file);
    struct output_file **link = &open_files;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    pthread_mutex_unlock(&names_lock);
    if (file->fd >= 0)
        close(file->fd);
    if (file->folder_fd >= 0)
        close(file->folder_fd);
    free(file->path);
    free(file);
}
