/* The records of bpf/abi/sockets.h, as events. */
#pragma once

#include "bpf/abi/sockets.h"
#include "trace/event.h"

/* The event's text lasts until this thread's next call. */
void socket_record_decode(const struct record_socket *record, struct event *event);
void transfer_record_decode(const struct record_transfer *record, struct event *event);
void trouble_record_decode(const struct record_socket_trouble *record, enum event_kind kind,
                           struct event *event);
