/* The names of containers, from the files of Docker, containerd, CRI-O and podman. */
#pragma once

#include "base/alloc.h"

#define CONTAINER_ID_DIGITS 64
#define NO_OWNER UINT32_MAX

/* Each is NULL where it is not known. */
struct container_names {
    const char *container;
    const char *pod; /* "NAMESPACE/NAME" */
};

/* `owner_uid` is the user whose rootless container it may be, or NO_OWNER. Asks no daemon. */
struct container_names container_names_read(const char *root, const char *id, uint32_t owner_uid,
                                            struct arena *arena);
