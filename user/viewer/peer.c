#include "viewer/peer.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The columns of /proc/net/tcp between the state and the uid. */
#define COLUMNS_BEFORE_UID 3

/* A closed socket lingers with uid 0, so the state must be 01, "established". */
bool peer_uid(int socket_fd, uid_t *uid)
{
    struct sockaddr_in own = {0}, peer = {0};
    if (getsockname(socket_fd, (struct sockaddr *)&own, &(socklen_t){sizeof(own)}) != 0 ||
        getpeername(socket_fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) != 0)
        return false;
    char wanted[48], line[256];
    snprintf(wanted, sizeof(wanted), ": %08X:%04X %08X:%04X 01 ", peer.sin_addr.s_addr,
             ntohs(peer.sin_port), own.sin_addr.s_addr, ntohs(own.sin_port));
    FILE *table = fopen("/proc/net/tcp", "re");
    if (!table)
        return false;
    const char *column = NULL;
    while (!column && fgets(line, sizeof(line), table))
        column = strstr(line, wanted);
    fclose(table);
    if (!column)
        return false;
    column += strlen(wanted);
    for (int i = 0; i < COLUMNS_BEFORE_UID; i++) {
        column += strcspn(column, " ");
        column += strspn(column, " ");
    }
    char *end = NULL;
    *uid = (uid_t)strtoul(column, &end, 10);
    return end != column;
}
