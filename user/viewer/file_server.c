/*
 * One thread polls all connections, so a client that says nothing holds up nobody. When there are
 * too many, the oldest that has not earned the file makes way.
 */
#include "viewer/file_server.h"

#include "base/buffer.h"
#include "base/safe_open.h"
#include "base/text.h"
#include "trace/clock.h"
#include "viewer/request.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_CLIENTS 128
/* Cookies go to every port of a host, so those of other local servers come here too. */
#define MAX_HEAD_BYTES (64 * KIB)

enum client_state {
    CLIENT_ASKING,
    CLIENT_TAKING,  /* the file */
    CLIENT_LEAVING, /* it has been sent all, and closes once it has read that */
    CLIENT_SERVED,
    CLIENT_GONE,
};

struct http_client {
    int fd;
    enum client_state state;
    struct buffer head;
    off_t sent_bytes;
};

struct serving {
    const struct file_server *server;
    off_t size_bytes;
    VEC(struct http_client) clients; /* oldest first */
};

static bool make_address(const struct file_server *server, struct file_address *address)
{
    uint64_t secret[2];
    if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
        return false;
    const char *slash = strrchr(server->file.path, '/');
    char name[SERVED_NAME_BYTES];
    snprintf(name, sizeof(name), "%s", slash ? slash + 1 : server->file.path);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(".-", *at))
            *at = '_';
    snprintf(address->url, sizeof(address->url), "http://%s/%016" PRIx64 "%016" PRIx64 "/%s",
             server->host, secret[0], secret[1], name);
    return true;
}

int file_server_init(struct file_server *server, const struct served_file *file,
                     struct error *error)
{
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    *server = (struct file_server){.file = *file, .listener_fd = fd};
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(file->port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) != 0)
        return error_set(error, errno,
                         "cannot listen on 127.0.0.1: %s; copy %s to a machine with a browser",
                         strerror(errno), file->path);
    server->port = ntohs(address.sin_port);
    snprintf(server->host, sizeof(server->host), "127.0.0.1:%u", server->port);
    if (!make_address(server, &server->printed) || !make_address(server, &server->for_browser))
        return error_set(error, errno, "cannot make a secret for the address: getrandom: %s",
                         strerror(errno));
    return 0;
}

void file_server_fini(struct file_server *server)
{
    close_if_open(server->listener_fd);
    server->listener_fd = -1;
}

/* The socket's buffer is empty, so this much never has to wait. */
static bool send_head(const struct serving *serving, int fd, enum http_status status)
{
    const struct served_file *file = &serving->server->file;
    struct buffer head = {0};
    buffer_printf(&head,
                  "HTTP/1.1 %d %s\r\nConnection: close\r\nCache-Control: no-store\r\n"
                  "Referrer-Policy: no-referrer\r\nX-Content-Type-Options: nosniff\r\n",
                  status, status < HTTP_BAD_REQUEST ? "OK" : "Refused");
    if (file->origin && status < HTTP_BAD_REQUEST)
        buffer_printf(&head,
                      "Access-Control-Allow-Origin: %s\r\n"
                      "Access-Control-Allow-Private-Network: true\r\n",
                      file->origin);
    if (status == HTTP_OK)
        buffer_printf(&head, "Content-Type: %s\r\nContent-Length: %jd\r\n", file->content_type,
                      (intmax_t)serving->size_bytes);
    buffer_printf(&head, "\r\n");
    const bool is_sent = send(fd, head.items, head.count, MSG_NOSIGNAL) == (ssize_t)head.count;
    vec_fini(&head);
    return is_sent;
}

static enum client_state read_request(const struct serving *serving, struct http_client *client)
{
    struct buffer *head = &client->head;
    const ssize_t got = recv(client->fd, buffer_room(head, 4 * KIB + 1), 4 * KIB, 0);
    if (got <= 0)
        return got && errno == EAGAIN ? CLIENT_ASKING : CLIENT_GONE;
    head->count += (size_t)got;
    head->items[head->count] = 0;
    char *text = (char *)head->items, *end = strstr(text, "\r\n\r\n");
    if (!end && head->count < MAX_HEAD_BYTES)
        return CLIENT_ASKING;
    if (end)
        *end = 0;
    const enum http_status status =
        end ? request_judge(serving->server, client->fd, text) : HTTP_BAD_REQUEST;
    return send_head(serving, client->fd, status) && status == HTTP_OK ? CLIENT_TAKING
                                                                       : CLIENT_GONE;
}

static enum client_state send_file(const struct serving *serving, struct http_client *client)
{
    const ssize_t sent = sendfile(client->fd, serving->server->file.fd, &client->sent_bytes,
                                  (size_t)(serving->size_bytes - client->sent_bytes));
    if (client->sent_bytes == serving->size_bytes)
        return shutdown(client->fd, SHUT_WR) == 0 ? CLIENT_LEAVING : CLIENT_GONE;
    return sent > 0 || (sent && errno == EAGAIN) ? CLIENT_TAKING : CLIENT_GONE;
}

/* A client that closes with bytes unread resets the connection, and may then ask again. */
static enum client_state await_close(const struct http_client *client)
{
    char ignored[256];
    const ssize_t got = recv(client->fd, ignored, sizeof(ignored), 0);
    return !got ? CLIENT_SERVED : got > 0 || errno == EAGAIN ? CLIENT_LEAVING : CLIENT_GONE;
}

static void drop_client(struct serving *serving, size_t index)
{
    struct http_client *client = &serving->clients.items[index];
    close(client->fd);
    vec_fini(&client->head);
    memmove(client, client + 1, (--serving->clients.count - index) * sizeof(*client));
}

static void accept_client(struct serving *serving)
{
    const int fd = accept4(serving->server->listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    *vec_add(&serving->clients) = (struct http_client){.fd = fd};
    if (serving->clients.count <= MAX_CLIENTS)
        return;
    size_t oldest = 0;
    while (serving->clients.items[oldest].state != CLIENT_ASKING)
        oldest++;
    drop_client(serving, oldest);
}

/* Waits at most so long, and serves whoever is ready. Gives the furthest that any of them got. */
static enum client_state serve_ready(struct serving *serving, uint64_t wait_ns)
{
    struct pollfd polls[MAX_CLIENTS + 1];
    const size_t count = serving->clients.count;
    for (size_t i = 0; i < count; i++)
        polls[i] = (struct pollfd){
            .fd = serving->clients.items[i].fd,
            .events = serving->clients.items[i].state == CLIENT_TAKING ? POLLOUT : POLLIN};
    polls[count] = (struct pollfd){.fd = serving->server->listener_fd, .events = POLLIN};
    poll(polls, count + 1, (int)(wait_ns / NS_PER_MS + 1));

    enum client_state furthest = CLIENT_ASKING;
    for (size_t i = count; i-- > 0;) {
        struct http_client *client = &serving->clients.items[i];
        if (!polls[i].revents)
            continue;
        client->state = client->state == CLIENT_ASKING   ? read_request(serving, client)
                        : client->state == CLIENT_TAKING ? send_file(serving, client)
                                                         : await_close(client);
        if (client->state == CLIENT_GONE)
            drop_client(serving, i);
        else if (client->state > furthest)
            furthest = client->state;
    }
    if (polls[count].revents)
        accept_client(serving);
    return furthest;
}

int file_server_run(const struct file_server *server, uint64_t patience_ns, struct error *error)
{
    struct stat status;
    if (fstat(server->file.fd, &status) != 0)
        return error_set(error, errno, "cannot read %s: %s", server->file.path, strerror(errno));
    struct serving serving = {.server = server, .size_bytes = status.st_size};
    enum client_state furthest = CLIENT_ASKING;
    for (uint64_t until_ns = clock_now_ns() + patience_ns;
         furthest != CLIENT_SERVED && clock_now_ns() < until_ns;) {
        furthest = serve_ready(&serving, sub_or_zero(until_ns, clock_now_ns()));
        if (furthest != CLIENT_ASKING)
            until_ns = clock_now_ns() + patience_ns;
    }
    while (serving.clients.count)
        drop_client(&serving, 0);
    vec_fini(&serving.clients);
    if (furthest == CLIENT_SERVED)
        return 0;
    return error_set(error, ETIMEDOUT,
                     "no browser took %s within %s, so it is no longer served; run this again",
                     server->file.path, text_duration(patience_ns).text);
}
