#include "viewer/request.h"

#include "base/trust.h"
#include "viewer/peer.h"

#include <string.h>

struct http_request {
    const char *method;
    const char *target;
    const char *host;
    const char *origin;
    const char *purpose;
};

/* False if the line is that header for the second time. */
static bool take_header(const char *line, const char *name, const char **value)
{
    if (strncasecmp(line, name, strlen(name)) != 0)
        return true;
    const bool is_first = !*value;
    *value = line + strlen(name) + strspn(line + strlen(name), " \t");
    return is_first;
}

static bool parse(char *head, struct http_request *request)
{
    char *lines = NULL, *words = NULL, *line = strtok_r(head, "\r\n", &lines);
    request->method = line ? strtok_r(line, " ", &words) : NULL;
    request->target = request->method ? strtok_r(NULL, " ", &words) : NULL;
    bool is_valid = request->target != NULL;
    while (is_valid && (line = strtok_r(NULL, "\r\n", &lines)))
        is_valid = take_header(line, "Host:", &request->host) &&
                   take_header(line, "Origin:", &request->origin) &&
                   take_header(line, "Sec-Purpose:", &request->purpose);
    return is_valid;
}

/* Takes as long wherever they differ, so that the secret cannot be found digit by digit. */
static bool is_path_of(const struct file_address *address, const char *target)
{
    const char *path = strchr(address->url + strlen("http://"), '/');
    if (strlen(target) != strlen(path))
        return false;
    volatile int difference = 0;
    for (size_t i = 0; path[i]; i++)
        difference |= path[i] ^ target[i];
    return !difference;
}

static bool may_have(const struct file_server *server, int socket_fd, const char *target)
{
    uid_t uid = 0;
    return is_path_of(&server->printed, target) ||
           (is_path_of(&server->for_browser, target) && peer_uid(socket_fd, &uid) &&
            is_trusted_user(uid));
}

enum http_status request_judge(const struct file_server *server, int socket_fd, char *head)
{
    struct http_request request = {0};
    if (!parse(head, &request))
        return HTTP_BAD_REQUEST;
    /* A site whose name has been pointed at 127.0.0.1 sends that name. */
    if (!request.host || strcmp(request.host, server->host) != 0)
        return HTTP_FORBIDDEN;
    const char *origin = server->file.origin;
    if (request.origin && (!origin || strcmp(request.origin, origin) != 0))
        return HTTP_FORBIDDEN;
    if (!may_have(server, socket_fd, request.target))
        return HTTP_NOT_FOUND;
    /* A browser asks first whether a public site may reach this machine. */
    if (request.origin && strcmp(request.method, "OPTIONS") == 0)
        return HTTP_NO_CONTENT;
    if (strcmp(request.method, "GET") != 0)
        return HTTP_METHOD_NOT_ALLOWED;
    /* It may also load an address that is still being typed, and then throw the answer away. */
    return request.purpose ? HTTP_UNAVAILABLE : HTTP_OK;
}
