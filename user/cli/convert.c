#include "cli/commands.h"

#include "base/descriptors.h"
#include "base/safe_open.h"
#include "base/trust.h"
#include "cli/interruption.h"
#include "cli/results.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int check_perf_map(const char *path, struct error *error)
{
    const int fd = open_regular_file(OWN_ROOT, path);
    if (fd < 0)
        return error_set(error, errno,
                         "cannot read the --perf-map %s (%s); check its name and permissions", path,
                         errno == ENODEV ? "not a regular file" : strerror(errno));
    close(fd);
    return 0;
}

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

int command_convert(const struct options *options, struct console *console, struct error *error)
{
    descriptors_raise_limit();
    heap_use_huge_pages();
    int result = interruption_listen(NULL, error);
    if (result || (options->perf_map && (result = check_perf_map(options->perf_map, error))))
        return result;
    const char *path = options->input_path;
    const bool is_stdin = strcmp(path, "-") == 0;
    const int fd = is_stdin ? STDIN_FILENO : open_input(path, error);
    if (fd < 0)
        return fd;

    struct results results = {0};
    result = results_open(&results, options, error);
    if (!result)
        result = results_write(&results, fd, is_stdin ? "standard input" : path, options, console,
                               error);
    results_close(&results);
    if (!is_stdin)
        close(fd);
    return result;
}
