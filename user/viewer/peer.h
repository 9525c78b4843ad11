/* Which local user is at the other end of a TCP connection over IPv4 loopback. */
#pragma once

#include "base/util.h"

#include <sys/types.h>

/* False if it cannot be told, as when that end is closed. */
bool peer_uid(int socket_fd, uid_t *uid);
