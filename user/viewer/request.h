/* Decides what an HTTP request to a file server gets. */
#pragma once

#include "viewer/file_server.h"

enum http_status {
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_UNAVAILABLE = 503,
};

/* `head` is the request up to its empty line, and is overwritten. HTTP_OK means the file. */
enum http_status request_judge(const struct file_server *server, int socket_fd, char *head);
