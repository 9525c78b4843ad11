#include "record/kernel/socket_records.h"

#include <arpa/inet.h>
#include <stdio.h>

struct host_text {
    char text[INET6_ADDRSTRLEN + 2];
};

static struct host_text host_of(const struct record_socket *record, size_t end)
{
    const bool is_ipv6 = record->flags & SOCKET_IPV6;
    char plain[INET6_ADDRSTRLEN] = "";
    inet_ntop(is_ipv6 ? AF_INET6 : AF_INET, &record->addresses[end][is_ipv6 ? 0 : 3], plain,
              sizeof(plain));
    struct host_text host;
    snprintf(host.text, sizeof(host.text), is_ipv6 ? "[%s]" : "%s", plain);
    return host;
}

void socket_record_decode(const struct record_socket *record, struct event *event)
{
    static _Thread_local char text[2 * sizeof(struct host_text) + sizeof(":65535 ")];
    _Static_assert(sizeof(text) > SOCKET_PATH_BYTES, "a path fits too");
    const bool is_server = record->flags & SOCKET_ACCEPTED;
    if (record->flags & SOCKET_UNIX)
        snprintf(text, sizeof(text), "%c%.*s", *record->path ? *record->path : '@',
                 SOCKET_PATH_BYTES - 1, record->path + 1);
    else
        snprintf(text, sizeof(text), "%s:%u %s", host_of(record, !is_server).text,
                 is_server ? record->own_port : record->peer_port, host_of(record, is_server).text);
    event->kind = EVENT_SOCKET;
    event->text = text;
    event->socket.key = record->key;
    event->socket.flow = record->flow;
    event->socket.flags = (uint8_t)record->flags;
    event->socket.server_port = is_server ? record->own_port : record->peer_port;
    event->socket.client_port = is_server ? record->peer_port : record->own_port;
}

void transfer_record_decode(const struct record_transfer *record, struct event *event)
{
    event->kind = EVENT_TRANSFER;
    event->transfer.key = record->key;
    event->transfer.size_bytes = record->size_bytes;
    event->transfer.sender_tid = record->sender_tid;
    event->transfer.flags = record->flags;
    event->transfer.waited_ns = record->waited_ns;
}

void trouble_record_decode(const struct record_socket_trouble *record, enum event_kind kind,
                           struct event *event)
{
    event->kind = (uint8_t)kind;
    event->trouble.subject = record->subject;
    event->trouble.length = record->length;
}
