/* The frames in which V8 collects garbage on the thread that runs JavaScript. */
#include "runtimes/pauses.h"

#define KEEP_LESS "allocate less, or keep fewer objects alive"

const struct pause_rule v8_pauses[] = {
    {"v8::internal::ScavengerCollector::CollectGarbage", PAUSE_WORKS,
     "garbage collection of young objects", "allocate less, or raise --max-semi-space-size"},
    {"v8::internal::MarkCompactCollector::CollectGarbage", PAUSE_WORKS, "a full garbage collection",
     KEEP_LESS},
    {"v8::internal::Heap::MarkCompact", PAUSE_WORKS, "a full garbage collection", KEEP_LESS},
    {"v8::internal::IncrementalMarking::Advance", PAUSE_WORKS, "marking for garbage collection",
     KEEP_LESS},
    {"v8::internal::IncrementalMarking::Step", PAUSE_WORKS, "marking for garbage collection",
     KEEP_LESS},
    {"v8::internal::Heap::CollectGarbage", PAUSE_WORKS, "garbage collection", KEEP_LESS},
    {NULL, PAUSE_NONE, NULL, NULL},
};
