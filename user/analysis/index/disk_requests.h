/* Finds disk requests by their owner. */
#pragma once

#include "model/model.h"

struct owned_request {
    uint64_t end_ns;
    const struct disk_request *request;
};

/* One thread's requests to all disks, by their end. */
struct owned_requests {
    struct owned_request *items;
    size_t count;
    size_t capacity;
};

struct disk_index {
    struct owned_requests *by_thread; /* NULL if no request was recorded */
    size_t thread_count;
};

/* The model is borrowed until disk_index_fini. */
void disk_index_init(struct disk_index *index, const struct model *model);
void disk_index_fini(struct disk_index *index);
