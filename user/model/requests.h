/* Requests, and the reads and writes of sockets that their paths follow. A part of model.h. */
#pragma once

#include "base/window.h"
#include "trace/request.h"

/* An index into model.threads. The kernel reuses tids; these are never reused. */
typedef uint32_t thread_id;

enum transfer_kind {
    TRANSFER_REQUEST, /* a read of an accepted socket */
    TRANSFER_REPLY,   /* a write to one */
    TRANSFER_ANSWER,  /* a read of a socket that was connected to a server */
};

struct transfer {
    uint64_t time_ns;    /* of the call's end */
    uint64_t arrival_ns; /* reads: when the first of the bytes reached the socket */
    uint32_t connection; /* a number that no other has */
    uint32_t flow;       /* the same at both of its ends */
    /* The rest are an answer's. */
    uint64_t asked_ns; /* the first write since the answer before; 0 if there was none */
    const char *server;
    thread_id asker;
    thread_id sender; /* THREAD_NONE unless it is on this machine */
    uint16_t retransmits;
    uint8_t kind; /* enum transfer_kind */
};

/* It belongs to the thread that ended it. */
struct request {
    struct window window;
    uint64_t read_ns;
    const char *endpoint;    /* pooled: "127.0.0.1:8080", a socket's path or a function */
    const char *client_host; /* NULL but over TCP */
    thread_id reader;
    thread_id client;    /* on a Unix socket; else THREAD_NONE */
    uint32_t connection; /* 0 unless it was inferred from a socket */
    uint32_t flow;
    uint32_t full_queue_length; /* of the accept queue, if that was full while it waited there */
    uint16_t client_port;
    uint16_t retransmits;
    uint8_t source; /* enum request_source */
};

/* Connections on which requests cannot be told apart. */
struct unpaired {
    uint64_t time_ns; /* when that showed */
    const char *endpoint;
    uint32_t connection; /* none of its requests count; 0 if only one was left out */
    thread_id thread;
    uint8_t reason; /* enum unpaired_reason */
};
