/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Stream sockets, from which requests are inferred. Only sizes and times are read, never data. */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

#define SOCKET_PATH_BYTES 96

/* A request that pauses so long, after fewer bytes than a packet holds, had not really begun. */
#define REQUEST_PAUSE_NS 1000000
#define REQUEST_SMALL_BYTES 1400
/* A reply that has paused so often is a stream of messages. */
#define STREAM_PAUSES 4
/* A late write of at most this size may be TLS's goodbye, and no part of the reply. */
#define GOODBYE_BYTES 40
/* One of this size, after so long, may be a server's notice that it closes an idle connection. */
#define NOTICE_BYTES 256
#define NOTICE_AFTER_NS 1000000000
/* A reply that comes in pieces of this size pauses for the network, and is no stream. */
#define BULK_BYTES 16384

/* Captures store the numbers of these two. */
enum socket_flags {
    SOCKET_ACCEPTED = 1 << 0, /* the server's end; else the one that connected */
    SOCKET_NEW = 1 << 1,      /* its key was another socket's until now */
    SOCKET_UNIX = 1 << 2,
    SOCKET_IPV6 = 1 << 3,
    SOCKET_IO_URING = 1 << 4,
};

enum transfer_flags {
    TRANSFER_SENT = 1 << 0,
    TRANSFER_OVERTAKEN = 1 << 1, /* a send before which more bytes had arrived, still unread */
};

/* Precedes a socket's first transfer. The flight recorder has it repeated now and then. */
struct record_socket {
    __u64 stamp;
    __u32 tid;
    __u32 key;  /* the kernel reuses keys as it does the sockets' memory */
    __u32 flow; /* the same at both ends of a connection */
    __u32 flags;
    __u16 own_port;
    __u16 peer_port;
    __u32 unused;
    union {
        __u32 addresses[2][4]; /* its own, then its peer's */
        char path[SOCKET_PATH_BYTES];
    };
};

struct record_transfer {
    __u64 stamp;
    __u32 tid;
    __u32 key;
    __u32 size_bytes;
    __u32 sender_tid;     /* of what was received, if it came from this machine; else 0 */
    __u64 waited_ns : 56; /* since the first of them arrived; 1 if unknown; 0 if a read left them */
    __u64 flags : 8;
};

/* RECORD_RETRANSMIT has a flow; RECORD_ACCEPT_QUEUE_FULL has a port and a length. */
struct record_socket_trouble {
    __u64 stamp;
    __u64 no_tid;
    __u32 subject;
    __u32 length;
};

_Static_assert(sizeof(struct record_socket) == 128, "layout");
_Static_assert(sizeof(struct record_transfer) == 32, "layout");
