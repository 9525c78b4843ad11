#include "base/safe_open.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_in_root(int root_fd, const char *path, int flags)
{
    if (root_fd == OWN_ROOT)
        return open(path, flags | O_CLOEXEC);
    const struct open_how how = {.flags = (uint32_t)flags | O_CLOEXEC,
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    /* The kernel gives up on ".." when a rename or mount, anywhere, races with it. */
    for (int tries = 0; tries < 8; tries++) {
        const int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
        if (fd >= 0 || errno != EAGAIN)
            return fd;
    }
    return -1;
}

static int keep_if_regular(int fd)
{
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return fd;
    if (fd >= 0) {
        close(fd);
        errno = ENODEV;
    }
    return -1;
}

static int open_regular(int root_fd, const char *path, int no_follow)
{
    /* O_PATH reaches the inode without opening it, so its type is known before it has any say. */
    const int handle = keep_if_regular(open_in_root(root_fd, path, O_PATH | no_follow));
    if (handle < 0)
        return -1;
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
    char link[32];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
    int fd = open(link, flags | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) /* /proc is not mounted */
        fd = keep_if_regular(open_in_root(root_fd, path, flags | no_follow));
    close(handle);
    return fd;
}

int open_regular_file(int root_fd, const char *path)
{
    return open_regular(root_fd, path, 0);
}

int open_unless_link(int root_fd, const char *path)
{
    return open_regular(root_fd, path, O_NOFOLLOW);
}

int open_folder(int root_fd, const char *path)
{
    return open_in_root(root_fd, path, O_PATH | O_DIRECTORY);
}

void read_text_and_close(int fd, size_t limit_bytes, struct buffer *text)
{
    while (fd >= 0 && text->count < limit_bytes) {
        const size_t wanted = min_u64(16 * KIB, limit_bytes - text->count);
        const ssize_t got = read(fd, buffer_room(text, wanted), wanted);
        if (got > 0)
            text->count += (size_t)got;
        else if (got == 0 || errno != EINTR)
            break;
    }
    *buffer_room(text, 1) = '\0';
    close_if_open(fd);
}

bool read_exactly(int fd, void *out, size_t size_bytes, uint64_t offset)
{
    for (size_t done = 0; done < size_bytes;) {
        const ssize_t got =
            pread(fd, (uint8_t *)out + done, size_bytes - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return false;
    }
    return true;
}

void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}
