/* The words for requests that the model and the report share. */
#pragma once

/* Stored in captures: add at the end. */
enum request_source {
    REQUEST_SOCKET,
    REQUEST_FUNCTION,
    REQUEST_USDT,
};

enum unpaired_reason {
    UNPAIRED_OVERLAP, /* requests came before earlier replies: pipelining, or HTTP/2 */
    UNPAIRED_STREAM,  /* the server went on writing, unasked */
    UNPAIRED_IO_URING,
    UNPAIRED_REASONS
};
