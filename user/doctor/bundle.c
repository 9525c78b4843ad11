#include "doctor/bundle.h"

#include "base/cursor.h"
#include "base/gzip.h"
#include "base/output_file.h"

#include <errno.h>
#include <stdio.h>
#include <tar.h>
#include <zlib.h>

#define FOLDER "hybridtrace-doctor"
#define BLOCK_BYTES 512
#define READ_BYTES (64 * KIB)
#define ARCHIVE_LIMIT_BYTES (64 * MIB)
#define FILE_LIMIT 256

/* POSIX's ustar. Numbers are octal text. */
struct tar_header {
    char name[100];
    char mode[8];
    char uid[8];
    char gid[8];
    char size[12];
    char time[12];
    char checksum[8];
    char type;
    char link[100];
    char magic[TMAGLEN];
    char version[TVERSLEN];
    char rest[247];
};
_Static_assert(sizeof(struct tar_header) == BLOCK_BYTES, "a header is one block");

struct buffer *bundle_add(struct bundle *bundle, const char *stem, const char *suffix)
{
    struct bundle_file *file = vec_add(&bundle->files);
    *file = (struct bundle_file){.name = xasprintf("%s%s", stem, suffix)};
    return &file->bytes;
}

struct buffer *bundle_find(const struct bundle *bundle, const char *stem, const char *suffix)
{
    vec_foreach(file, &bundle->files)
        if (strncmp(file->name, stem, strlen(stem)) == 0 &&
            strcmp(file->name + strlen(stem), suffix) == 0)
            return &file->bytes;
    return NULL;
}

void bundle_fini(struct bundle *bundle)
{
    vec_foreach(file, &bundle->files) {
        free(file->name);
        vec_fini(&file->bytes);
    }
    vec_fini(&bundle->files);
}

static uint32_t checksum_of(struct tar_header header)
{
    memset(header.checksum, ' ', sizeof(header.checksum));
    uint32_t sum = 0;
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const uint8_t *)&header)[i];
    return sum;
}

static void put_file(struct buffer *archive, const struct bundle_file *file)
{
    static const uint8_t zeros[BLOCK_BYTES];
    struct tar_header header = {.mode = "0000644",
                                .uid = "0000000",
                                .gid = "0000000",
                                .time = "00000000000",
                                .type = REGTYPE,
                                .magic = TMAGIC,
                                .version = {'0', '0'}};
    snprintf(header.name, sizeof(header.name), FOLDER "/%s", file->name);
    snprintf(header.size, sizeof(header.size), "%011o", (uint32_t)file->bytes.count);
    snprintf(header.checksum, sizeof(header.checksum), "%07o", checksum_of(header) & 07777777);
    buffer_bytes(archive, &header, sizeof(header));
    buffer_bytes(archive, file->bytes.items, file->bytes.count);
    buffer_bytes(archive, zeros, -file->bytes.count % BLOCK_BYTES);
}

int bundle_write(const struct bundle *bundle, int fd, const char *name, struct error *error)
{
    static const struct tar_header end[2];
    struct buffer archive = {0};
    vec_foreach(file, &bundle->files)
        put_file(&archive, file);
    buffer_bytes(&archive, end, sizeof(end));

    struct buffer packed = gzip_compress(&archive);
    const int result = write_all(fd, packed.items, packed.count);
    vec_fini(&packed);
    vec_fini(&archive);
    return result ? write_error(error, -result, name) : 0;
}

static int read_archive(const char *path, struct buffer *archive, struct error *error)
{
    gzFile in = gzopen(path, "re");
    if (!in)
        return error_set(error, errno, "cannot open %s: %s", path, strerror(errno));
    int size_bytes = 0;
    do {
        archive->count += (size_t)size_bytes;
        size_bytes = gzread(in, buffer_room(archive, READ_BYTES), READ_BYTES);
    } while (size_bytes > 0 && archive->count < ARCHIVE_LIMIT_BYTES);
    int status;
    gzerror(in, &status);
    int result = 0;
    if (status == Z_ERRNO)
        result =
            error_set(error, errno, "cannot read %s (%s); give the .tar.gz of `doctor --bundle`",
                      path, strerror(errno));
    else if (status != Z_OK)
        result = error_set(error, EINVAL, "%s is cut off or damaged; get it again", path);
    else if (size_bytes > 0)
        result = error_set(error, EFBIG, "%s is no bundle of doctor: it holds over 64 MiB", path);
    gzclose(in);
    return result;
}

static uint64_t read_octal(const char *field, size_t size_bytes)
{
    char text[16] = {0};
    return strtoull(memcpy(text, field, size_bytes), NULL, 8);
}

/* False at the end, which is damage if `in` has failed. */
static bool take_file(struct bundle *bundle, struct cursor *in)
{
    struct tar_header header;
    cursor_copy(in, &header, sizeof(header));
    if (!header.name[0])
        return false;
    if (read_octal(header.checksum, sizeof(header.checksum)) != checksum_of(header) ||
        bundle->files.count == FILE_LIMIT)
        cursor_fail(in);
    const uint64_t size_bytes = read_octal(header.size, sizeof(header.size));
    const uint8_t *bytes = cursor_bytes(in, size_bytes);
    cursor_bytes(in, -size_bytes % BLOCK_BYTES);
    header.name[sizeof(header.name) - 1] = '\0';
    const char *slash = strrchr(header.name, '/');
    const char *name = slash ? slash + 1 : header.name;
    /* macOS packs a hidden file of attributes with each. */
    if (!in->failed && (header.type == REGTYPE || header.type == AREGTYPE) && *name != '.')
        buffer_bytes(bundle_add(bundle, name, ""), bytes, size_bytes);
    return !in->failed;
}

int bundle_read(struct bundle *bundle, const char *path, struct error *error)
{
    struct buffer archive = {0};
    int result = read_archive(path, &archive, error);
    struct cursor in = cursor_over(archive.items, archive.count);
    while (!result && take_file(bundle, &in)) {
    }
    if (!result && in.failed)
        result = error_set(error, EINVAL,
                           "%s is no whole tar archive; give the file that `doctor --bundle` wrote",
                           path);
    vec_fini(&archive);
    return result;
}
