/*
 * Reads a capture from memory. Damage costs only the chunks that it touches: they are left out with
 * a warning, and their events come out as an EVENT_LOST. For one thread at a time.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "trace/event.h"
#include "trace/pt_data.h"

struct capture_info {
    const char *key; /* both point into the file */
    const char *value;
};

/* All but the events and the modules. */
struct capture_contents {
    uint64_t start_ns; /* 0 if missing */
    uint64_t end_ns;   /* 0 if the capture was cut off */
    bool is_cut_off;
    uint64_t event_count;
    size_t module_count;
    VEC(struct capture_info) info;
    struct pt_data pt; /* its pieces point into the file */
};

struct capture_reader;

/* Whether the bytes begin like a capture, of whatever version. */
bool capture_detect(const uint8_t *file, size_t size_bytes);

/* The file, its name (for messages) and the notifier, which may be NULL, are borrowed. */
int capture_reader_new(const uint8_t *file, size_t size_bytes, const char *name,
                       const struct notifier *notifier, struct capture_reader **out,
                       struct error *error);
/* The same for a read-only mapping of a file, whose pages it lets go as it reads them. */
int capture_reader_new_mapped(const uint8_t *file, size_t size_bytes, const char *name,
                              const struct notifier *notifier, struct capture_reader **out,
                              struct error *error);
void capture_reader_free(struct capture_reader *reader);

/* Owned by the reader; the caller may move a vector out, leaving it zeroed. */
struct capture_contents *capture_reader_contents(struct capture_reader *reader);
/* What capture_add_module was given, valid until the next call; a failed cursor if unreadable. */
struct cursor capture_read_module(struct capture_reader *reader, size_t index);
/* Points to the next events in time order, valid until the next call. Says how many; 0 at the end.
 */
size_t capture_read_events(struct capture_reader *reader, const struct event **events);
