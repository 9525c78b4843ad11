/*
 * Hands one file to one HTTP client on 127.0.0.1. Any local user can reach the port, so the file's
 * path holds a secret.
 */
#pragma once

#include "base/error.h"

#define SERVED_NAME_BYTES 64
#define SECRET_DIGITS 32

struct served_file {
    int fd;
    const char *path; /* its last name becomes part of the address */
    const char *content_type;
    const char *origin; /* the one site whose scripts may read it, or NULL */
    uint16_t port;      /* 0 for any that is free */
};

struct file_address {
    char url[sizeof("http://127.0.0.1:65535//") + SECRET_DIGITS + SERVED_NAME_BYTES];
};

struct file_server {
    struct served_file file;
    int listener_fd;
    uint16_t port;
    char host[sizeof("127.0.0.1:65535")];
    /* For the terminal. It works for whoever has it, as a tunnel may belong to another user. */
    struct file_address printed;
    /* For a command line, which every user can read. It works only for trusted users. */
    struct file_address for_browser;
};

/* Listens. Gives -EADDRINUSE if the port is taken. Call file_server_fini either way. */
int file_server_init(struct file_server *server, const struct served_file *file,
                     struct error *error);
/* Until a client has had all of the file. -ETIMEDOUT if none has taken any for `patience_ns`. */
int file_server_run(const struct file_server *server, uint64_t patience_ns, struct error *error);
void file_server_fini(struct file_server *server);
