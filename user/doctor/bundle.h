/* Named files in memory, and on disk as a .tar.gz, which a bug tracker takes and anyone can open.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct bundle_file {
    char *name;
    struct buffer bytes;
};

/* Zero-initialised is empty. */
struct bundle {
    VEC(struct bundle_file) files;
};

/* Its bytes, to be filled in before the next file is added. */
struct buffer *bundle_add(struct bundle *bundle, const char *stem, const char *suffix);
/* NULL if there is none. */
struct buffer *bundle_find(const struct bundle *bundle, const char *stem, const char *suffix);
void bundle_fini(struct bundle *bundle);

/* Without an owner or a date. `name` is for messages. */
int bundle_write(const struct bundle *bundle, int fd, const char *name, struct error *error);
/* Takes the plain files of a tar archive, compressed or not, whichever folders they are in. */
int bundle_read(struct bundle *bundle, const char *path, struct error *error);
