/* Opens paths that others chose, without leaving their root, blocking, or waking a device. */
#pragma once

#include "base/buffer.h"

/* As a `root_fd`: this process's own root. */
#define OWN_ROOT (-1)

/*
 * Each gives a descriptor, or -1 and errno, which is ENODEV for a file of another type. Links and
 * ".." are resolved as if `root_fd` were "/".
 */
int open_regular_file(int root_fd, const char *path);
int open_unless_link(int root_fd, const char *path); /* a regular file in a shared folder */
int open_folder(int root_fd, const char *path);

/* Reads to the end, or `limit_bytes`, and adds a NUL that `count` leaves out. Closes `fd`. */
void read_text_and_close(int fd, size_t limit_bytes, struct buffer *text);
/* Whether all of the bytes could be read. */
bool read_exactly(int fd, void *out, size_t size_bytes, uint64_t offset);
void close_if_open(int fd);
