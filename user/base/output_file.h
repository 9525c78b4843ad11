/*
 * A file that appears only when it is whole, so that an earlier one survives any failure.
 *
 * Character devices, pipes and our own descriptors (/dev/stdout, /dev/fd/N) are written in place.
 * Any other symbolic link at the path is refused, as are a stranger's FIFO and a stranger's link
 * among its folders. A new file has mode 0600, and under sudo belongs to the user who ran sudo.
 */
#pragma once

#include "base/error.h"

#include <stdio.h>
#include <sys/types.h>

/* Ends the name of an earlier output that was moved aside. */
#define OLD_SUFFIX ".old"

struct output_file;

/* Never blocks. */
int output_file_open(const char *path, struct output_file **out, struct error *error);
/* Closed on exec. It can be read and mapped too, unless the file is written in place. */
int output_file_fd(const struct output_file *file);
/* Lasts until the file is salvaged or closed. */
const char *output_file_path(const struct output_file *file);
/* Makes the commit rename an earlier file to NAME.old, in place of any that has that name. */
void output_file_keep_earlier(struct output_file *file);
bool output_file_is_in_place(const struct output_file *file);
/*
 * Gives the file its name before it is finished. Until the commit an earlier one is kept as
 * NAME.earlier-XXXXXXXX, and closing puts that back.
 */
int output_file_show(struct output_file *file, struct error *error);
/* Gives the file its name for good. It stays open. */
int output_file_commit(struct output_file *file, struct error *error);
/*
 * Keeps a file that was shown but cannot be finished. If it stands in for an earlier one, that gets
 * its name back, and this one becomes NAME.cut-XXXXXXXX.
 */
void output_file_salvage(struct output_file *file);
/* Takes away the name that it was given. */
void output_file_remove(const struct output_file *file);
/* Closes and frees, and discards a file that has no name. Takes NULL. */
void output_file_close(struct output_file *file);
/* Discards every file that has no name yet. Any thread may call it, and must then exit. */
void output_files_abandon(void);

/* Writes everything, whatever signals arrive. Gives 0 or a negative errno. */
int write_all(int fd, const void *bytes, size_t size_bytes);
/* Describes a failed write to `name`, with a remedy if one is known. Gives the negative code. */
int write_error(struct error *error, int positive_errno, const char *name);
/* Flushes, and fails if that or any earlier write to `out` did. */
int flush_stream(FILE *out, const char *name, struct error *error);
