/* The frames of Go's runtime that stop the world, or make a goroutine help the collector. */
#include "runtimes/pauses.h"

#define ALLOCATE_LESS "allocate less, or raise GOGC"

const struct pause_rule go_pauses[] = {
    {"runtime.gcAssistAlloc", PAUSE_WORKS, "GC assist", ALLOCATE_LESS},
    {"runtime.gcstopm", PAUSE_PARKS, "a stop of the world", NULL},
    {"runtime.stopTheWorld", PAUSE_WAITS, NULL, NULL},
    {"runtime.startTheWorld", PAUSE_WORKS, NULL, NULL},
    {"runtime.ReadMemStats", PAUSE_WORKS, "a stop of the world by ReadMemStats",
     "read runtime/metrics instead"},
    {"runtime.goroutineProfile", PAUSE_NONE, "a stop of the world for a profile", NULL},
    {"runtime.Stack", PAUSE_NONE, "a stop of the world for a dump of all stacks", NULL},
    {"runtime.gcStart", PAUSE_WORKS, "the start of a collection", ALLOCATE_LESS},
    {"runtime.gcMarkDone", PAUSE_WORKS, "the end of a collection", ALLOCATE_LESS},
    {"runtime.gcMarkTermination", PAUSE_WORKS, "the end of a collection", ALLOCATE_LESS},
    {NULL, PAUSE_NONE, NULL, NULL},
};
