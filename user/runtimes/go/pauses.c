/* The frames of Go's runtime that stop the world, or make a goroutine help the collector. */
#include "runtimes/pauses.h"

#define COLLECTION "the collector's stop of the world"
#define ALLOCATE_LESS "allocate less, or raise GOGC"

const struct pause_rule go_pauses[] = {
    {"runtime.gcAssistAlloc", PAUSE_WORKS, "GC assist", ALLOCATE_LESS},
    {"runtime.gcstopm", PAUSE_PARKS, "a stop of the world", NULL},
    {"runtime.stopTheWorld", PAUSE_WAITS, NULL, NULL},
    {"runtime.startTheWorld", PAUSE_WORKS, NULL, NULL},
    {"runtime.ReadMemStats", PAUSE_WORKS, "ReadMemStats, which stops the world",
     "read runtime/metrics instead"},
    {"runtime.goroutineProfile", PAUSE_NONE, "a goroutine profile, which stops the world", NULL},
    {"runtime.Stack", PAUSE_NONE, "a dump of all goroutines, which stops the world", NULL},
    {"runtime.gcStart", PAUSE_WORKS, COLLECTION, ALLOCATE_LESS},
    {"runtime.gcMarkDone", PAUSE_WORKS, COLLECTION, ALLOCATE_LESS},
    {"runtime.gcMarkTermination", PAUSE_WORKS, COLLECTION, ALLOCATE_LESS},
    {NULL, PAUSE_NONE, NULL, NULL},
};
