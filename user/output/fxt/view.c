#include "output/fxt/view.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define PREFIX "hybridtrace view "
#define REMARK_BYTES 112
#define CHUNK_WORDS (32 * KIB)

void view_write(struct fxt *fxt, const struct view *view)
{
    char text[REMARK_BYTES];
    snprintf(text, sizeof(text), PREFIX "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
             view->zoom.start_ns, view->zoom.end_ns, view->selected.start_ns,
             view->selected.end_ns);
    fxt_remark(fxt, text);
}

/* Other writers use the remark's slot for names. */
static void take_remark(const uint64_t *record, size_t words, struct view *view)
{
    char text[REMARK_BYTES] = "";
    memcpy(text, record + 1, min_u64((words - 1) * sizeof(*record), sizeof(text) - 1));
    if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return;
    char *rest = text + strlen(PREFIX);
    view->zoom.start_ns = strtoull(rest, &rest, 10);
    view->zoom.end_ns = strtoull(rest, &rest, 10);
    view->selected.start_ns = strtoull(rest, &rest, 10);
    view->selected.end_ns = strtoull(rest, NULL, 10);
}

static size_t length_of(uint64_t header)
{
    return header >> 4 & FXT_MAX_RECORD_WORDS;
}

/* Each round takes the whole records in `words`, and keeps the start of the next. */
static int read_records(gzFile file, uint64_t *words, struct view *view)
{
    size_t held_bytes = 0;
    for (int got; (got = gzread(file, (uint8_t *)words + held_bytes,
                                (unsigned)(CHUNK_WORDS * sizeof(*words) - held_bytes))) > 0;) {
        held_bytes += (size_t)got;
        const size_t count = held_bytes / sizeof(*words);
        size_t at = 0;
        for (; at < count && at + length_of(words[at]) <= count; at += length_of(words[at])) {
            if (!length_of(words[at]))
                return -EBADMSG;
            if (fxt_is_remark(words[at]))
                take_remark(words + at, length_of(words[at]), view);
        }
        held_bytes -= at * sizeof(*words);
        memmove(words, words + at, held_bytes);
    }
    int code = Z_OK;
    gzerror(file, &code);
    return code == Z_ERRNO ? -EIO : code != Z_OK || held_bytes ? -EBADMSG : 0;
}

int view_read(int fd, struct view *view)
{
    *view = (struct view){0};
    gzFile file = lseek(fd, 0, SEEK_SET) ? NULL : gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "rb");
    if (!file)
        return -EIO;
    uint64_t *words = xcalloc(CHUNK_WORDS, sizeof(*words));
    const bool is_fxt = gzfread(words, sizeof(*words), 1, file) == 1 && *words == FXT_MAGIC;
    const int result = is_fxt ? read_records(file, words, view) : -ENOEXEC;
    free(words);
    gzclose(file);
    return result;
}
