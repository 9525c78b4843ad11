#include "cli/input_path.h"

#include "base/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Gives a descriptor. The caller's own FIFO is opened as cat would, waiting for its writer. */
static int open_input(const char *path, struct error *error)
{
    struct stat status;
    const bool is_fifo = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    /* An anonymous pipe, as in /dev/stdin, has no real path. */
    char *name = is_fifo && !is_trusted_user(status.st_uid) ? realpath(path, NULL) : NULL;
    const bool is_planted = name != NULL;
    free(name);
    if (is_planted)
        return error_set(error, EPERM,
                         "cannot read %s: it is another user's FIFO; if that is meant, give - and "
                         "redirect stdin from it",
                         path);
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (is_fifo ? 0 : O_NONBLOCK));
    if (fd < 0)
        return error_set(error, errno, "cannot open %s (%s); check its name and permissions", path,
                         strerror(errno));
    if (!is_fifo && fstat(fd, &status) == 0 && S_ISCHR(status.st_mode))
        fcntl(fd, F_SETFL, 0);
    return fd;
}

int input_path_open(const char *path, struct opened_input *input, struct error *error)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    const int fd = is_stdin ? STDIN_FILENO : open_input(path, error);
    if (fd < 0)
        return fd;
    *input = (struct opened_input){is_stdin ? "standard input" : path, fd};
    return 0;
}

void input_path_close(struct opened_input *input)
{
    if (input->fd != STDIN_FILENO)
        close(input->fd);
    *input = (struct opened_input){0};
}
