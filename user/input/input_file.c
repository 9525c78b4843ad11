#include "input/input_file.h"

#include "base/safe_open.h"
#include "input/perf_text/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Enough for every format to be recognised. */
#define BLOCK_BYTES (64 * KIB)
#define TEXT_PROBE_BYTES 512
#define GZIP_MAGIC "\x1f\x8b"
#define FXT_MAGIC "\x10\x00\x04\x46\x78\x54\x16\x00"
#define FXT_GUESS \
    "an FXT timeline, which `hybridtrace open` shows; --capture keeps what can be read again"

static int cannot_read(const char *name, int failure, struct error *error)
{
    return error_set(error, failure,
                     "cannot read %s: %s; give a capture, a perf.data or the text of perf script",
                     name, strerror(failure));
}

static int cannot_spool(const char *name, int failure, struct error *error)
{
    return error_set(error, failure,
                     "cannot keep %s in a temporary file: %s; set TMPDIR to a folder with room, or "
                     "give a file instead of a pipe",
                     name, strerror(failure));
}

static bool map_file(struct recording *recording, int fd, size_t size_bytes)
{
    const void *file = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    if (file == MAP_FAILED)
        return false;
    recording->file = file;
    recording->file_bytes = size_bytes;
    return true;
}

/* /tmp is often in memory, which is the last resort. */
static int open_spool(void)
{
    const char *const folders[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        const int fd =
            folders[i] ? open(folders[i], O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600) : -1;
        if (fd >= 0)
            return fd;
    }
    return memfd_create("input", MFD_CLOEXEC);
}

/* Fills the block unless the input ends. Gives 0 or an errno. */
static int read_block(int fd, uint8_t *block, size_t *filled)
{
    for (*filled = 0; *filled < BLOCK_BYTES;) {
        const ssize_t got = read(fd, block + *filled, BLOCK_BYTES - *filled);
        if (got > 0)
            *filled += (size_t)got;
        else if (got == 0)
            break;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

static int write_block(int fd, const uint8_t *block, size_t size_bytes)
{
    for (size_t done = 0; done < size_bytes;) {
        const ssize_t wrote = write(fd, block + done, size_bytes - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

static int spool(struct recording *recording, int fd, const char *name,
                 bool (*needs_all)(const uint8_t *, size_t), struct error *error)
{
    const int copy = open_spool();
    if (copy < 0)
        return cannot_spool(name, errno, error);
    uint8_t *block = xmalloc(BLOCK_BYTES);
    size_t total_bytes = 0, filled = 0;
    int status = 0;
    for (bool more = true; more && !status; total_bytes += filled) {
        int failure = read_block(fd, block, &filled);
        if (failure)
            status = cannot_read(name, failure, error);
        else if ((failure = write_block(copy, block, filled)))
            status = cannot_spool(name, failure, error);
        more = filled == BLOCK_BYTES && (total_bytes || needs_all(block, filled));
    }
    if (filled == BLOCK_BYTES)
        recording->rest_fd = fd;
    if (!status && total_bytes && !map_file(recording, copy, total_bytes))
        status = cannot_spool(name, errno, error);
    free(block);
    close(copy);
    return status;
}

static int load_folder(struct recording *recording, int folder, const char *name,
                       struct error *error)
{
    if (faccessat(folder, "data.0", F_OK, 0) == 0)
        return error_set(error, ENOTSUP,
                         "%s was recorded with `perf record --threads`, which is not supported; "
                         "convert the output of `perf script --ns` instead",
                         name);
    const int fd = open_regular_file(folder, "/data");
    if (fd < 0)
        return error_set(error, EISDIR,
                         "cannot read %s: it is a folder without a readable file named data, which "
                         "`perf record --kcore` would write; give a file",
                         name);
    struct stat status;
    const bool loaded = fstat(fd, &status) == 0 &&
                        (!status.st_size || map_file(recording, fd, (size_t)status.st_size));
    const int result = loaded ? 0 : cannot_read(name, errno, error);
    close(fd);
    recording->folder = realpath(name, NULL);
    return result;
}

int input_file_load(struct recording *recording, int fd, const char *name,
                    bool (*needs_all)(const uint8_t *start, size_t size_bytes), struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return cannot_read(name, errno, error);
    if (S_ISDIR(status.st_mode))
        return load_folder(recording, fd, name, error);
    if (S_ISREG(status.st_mode) && status.st_size > 0) {
        if (map_file(recording, fd, (size_t)status.st_size))
            return 0;
        lseek(fd, 0, SEEK_SET);
    }
    return spool(recording, fd, name, needs_all, error);
}

static const char *guess_without_magic(const uint8_t *file, size_t size_bytes)
{
    size_t zeros = 0, controls = 0, start = 0;
    size_bytes = min_u64(size_bytes, TEXT_PROBE_BYTES);
    for (size_t i = 0; i < size_bytes; i++) {
        zeros += !file[i];
        controls += file[i] < '\t';
        start += start == i && file[i] <= ' ';
    }
    if (zeros == size_bytes)
        return "a run of zeros, as a full disk or a crash leaves";
    if (controls)
        return memmem(file, size_bytes, "\x02\x82\x02\x82\x02\x82\x02\x82", 8)
                   ? "raw Intel PT, without the records that decoding needs"
                   : "binary data of an unknown kind";
    return start < size_bytes && (file[start] == '{' || file[start] == '[')
               ? "JSON"
               : "text of another kind";
}

static bool has_magic(const void *file, size_t size_bytes, const char *magic, size_t magic_bytes)
{
    return size_bytes >= magic_bytes && !memcmp(file, magic, magic_bytes);
}

#define MAGIC(text) text, sizeof(text) - 1

static const char *guess_in_gzip(const uint8_t *file, size_t size_bytes)
{
    struct text_lines *lines =
        text_lines_new(&(struct text_source){file, size_bytes, .rest_fd = -1});
    struct text_span start;
    int failure;
    const char *guess = "gzip data, such as a perf.data to gunzip first";
    if (!text_lines_next_block(lines, &start) && text_lines_ending(lines, &failure) == TEXT_WHOLE)
        guess = "empty once unpacked; check that the program that wrote it succeeded";
    else if (has_magic(start.next, text_length(start), MAGIC(FXT_MAGIC)))
        guess = FXT_GUESS;
    text_lines_free(lines);
    return guess;
}

const char *input_file_guess(const uint8_t *file, size_t size_bytes)
{
    static const struct {
        const char *magic;
        size_t size_bytes;
        const char *what;
    } kinds[] = {
        {MAGIC("\177ELF"), "an ELF program, library or core dump"},
        {MAGIC(FXT_MAGIC), FXT_GUESS},
        {MAGIC("\x28\xb5\x2f\xfd"), "zstd data, to unpack first"},
        {MAGIC("\xfd\x37zXZ"), "xz data, to unpack first"},
        {MAGIC("BZh"), "bzip2 data, such as `perf archive` writes"},
        {MAGIC("PK\x03\x04"), "a zip archive"},
        {MAGIC("\x17\x08\x44tracing"), "a trace.dat of trace-cmd"},
        {MAGIC("# tracer:"), "ftrace's text"},
        {MAGIC("DTiJ"), "a jitdump, for `perf inject --jit`"},
        {MAGIC("SQLite format"), "an SQLite database"},
    };
    if (has_magic(file, size_bytes, MAGIC(GZIP_MAGIC)))
        return guess_in_gzip(file, size_bytes);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (has_magic(file, size_bytes, kinds[i].magic, kinds[i].size_bytes))
            return kinds[i].what;
    if (size_bytes < strlen("PERFILE2") && !memcmp(file, "PERFILE2", size_bytes))
        return "the first bytes of a perf.data that is cut off";
    return guess_without_magic(file, size_bytes);
}
