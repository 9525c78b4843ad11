/* What a task runs as part of: a systemd unit, a container, or else a plain cgroup. */
#pragma once

#include "base/util.h"

/* Captures store these numbers: add at the end. */
enum service_part {
    SERVICE_NAME, /* for people, and what totals are grouped by: the most telling of the rest */
    SERVICE_CGROUP,
    SERVICE_UNIT,
    SERVICE_CONTAINER_ID,
    SERVICE_CONTAINER,
    SERVICE_POD, /* "NAMESPACE/NAME" */
    SERVICE_PARTS
};

/* A part that does not apply is NULL. Without a name it stands for no service. */
struct service {
    const char *parts[SERVICE_PARTS];
};
