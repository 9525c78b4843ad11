#include "cli/capture_file.h"

#include "base/alloc.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* /var/tmp first, since /tmp is often memory. NULL if no folder takes a file. */
static struct output_file *open_temporary(void)
{
    const char *const folders[] = {getenv("TMPDIR"), "/var/tmp", "/tmp", "."};
    struct output_file *file = NULL;
    for (size_t i = 0; !file && i < ARRAY_SIZE(folders); i++) {
        if (!folders[i] || !*folders[i])
            continue;
        uint64_t random = 0;
        if (getrandom(&random, sizeof(random), GRND_INSECURE) < 0)
            break;
        char *path = xasprintf("%s/hybridtrace-%012" PRIx64 ".capture", folders[i], random >> 16);
        struct error unused;
        output_file_open(path, &file, &unused);
        free(path);
    }
    return file;
}

int capture_file_open(struct capture_file *capture, const char *path, struct error *error)
{
    if (!path) {
        capture->is_temporary = true;
        capture->file = open_temporary();
        capture->fd =
            capture->file ? output_file_fd(capture->file) : memfd_create("capture", MFD_CLOEXEC);
        return capture->fd < 0 ? write_error(error, errno, "a capture in $TMPDIR or /var/tmp") : 0;
    }
    const int result = output_file_open(path, &capture->file, error);
    if (result)
        return result;
    if (output_file_is_in_place(capture->file))
        return error_set(error, EINVAL,
                         "%s is a device or a pipe, but a capture is read back; name a file", path);
    capture->fd = output_file_fd(capture->file);
    return 0;
}

const char *capture_file_name(const struct capture_file *capture)
{
    return capture->file ? output_file_path(capture->file) : "the capture in memory";
}

int capture_file_show(const struct capture_file *capture, const struct notifier *notifier,
                      struct error *error)
{
    if (!capture->file) {
        notify(notifier, "the capture is only in memory, so a failure would lose it; set TMPDIR to "
                         "a folder that you may write to");
        return 0;
    }
    const int result = output_file_show(capture->file, error);
    if (!result && capture->is_temporary)
        notify(notifier, "the capture is %s until its outputs are written",
               capture_file_name(capture));
    return result;
}

int capture_file_commit(const struct capture_file *capture, struct error *error)
{
    return capture->file ? output_file_commit(capture->file, error) : 0;
}

bool capture_file_is_empty(const struct capture_file *capture)
{
    struct stat status;
    return fstat(capture->fd, &status) == 0 && status.st_size == 0;
}

void capture_file_rescue(struct capture_file *capture, const struct notifier *notifier)
{
    if (!capture->file || capture->is_rescued || capture_file_is_empty(capture))
        return;
    capture->is_rescued = true;
    capture->is_temporary = false;
    output_file_salvage(capture->file);
    notify(notifier, "the recording stays in %s; hybridtrace convert reads it",
           capture_file_name(capture));
}

void capture_file_close(struct capture_file *capture)
{
    if (capture->file && (capture->is_temporary || capture_file_is_empty(capture)))
        output_file_remove(capture->file);
    if (capture->file)
        output_file_close(capture->file);
    else if (capture->fd >= 0)
        close(capture->fd);
    *capture = CAPTURE_FILE_NONE;
}
