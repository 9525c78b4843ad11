/* The part of a timeline that a viewer opens on. The file has it in a string that nothing uses. */
#pragma once

#include "base/window.h"
#include "output/fxt/fxt.h"

struct view {
    struct window zoom;
    struct window selected; /* a slice has just these times */
};

void view_write(struct fxt *fxt, const struct view *view);
/*
 * Reads a file, gzipped or not, from its start. `view` is all 0 if it has none. Gives 0, -ENOEXEC
 * if it is not FXT, -EBADMSG if it is damaged or cut short, or another negative errno.
 */
int view_read(int fd, struct view *view);
