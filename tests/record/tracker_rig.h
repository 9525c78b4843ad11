/*
 * A code tracker whose capture is a module set, as a reader would build it. This takes the place
 * of the capture writer, so only a test's own file may include it.
 */
#pragma once

#include "record/code/tracker.h"
#include "tests/support/binaries.h"
#include "tests/support/unit.h"
#include "trace/clock.h"

#include <unistd.h>

struct capture_writer {
    struct module_set *modules;
    size_t module_bytes;
    VEC(struct event) events;
};

struct rig {
    struct capture_writer capture;
    struct function_table *functions;
    struct code_tracker *tracker;
};

void capture_add_event(struct capture_writer *writer, const struct event *event)
{
    *vec_add(&writer->events) = *event;
}

void capture_retire_module(struct capture_writer *writer, uint32_t id)
{
    (void)writer;
    (void)id;
}

void capture_add_module(struct capture_writer *writer, uint32_t id, const void *bytes,
                        size_t size_bytes)
{
    (void)id;
    struct error error;
    assert_int_equal(module_set_import(writer->modules, bytes, size_bytes, &error), 0);
    writer->module_bytes += size_bytes;
}

static inline struct rig *rig_new(void)
{
    struct rig *rig = xcalloc(1, sizeof(*rig));
    rig->functions = function_table_new();
    rig->capture.modules = module_set_new(rig->functions, NULL);
    rig->tracker = code_tracker_new(&rig->capture, NULL);
    return rig;
}

static inline void rig_free(struct rig *rig)
{
    code_tracker_free(rig->tracker);
    module_set_free(rig->capture.modules);
    function_table_free(rig->functions);
    vec_fini(&rig->capture.events);
    free(rig);
}

static inline const struct function *rig_function(const struct rig *rig, struct location location)
{
    struct module *module = module_set_get(rig->capture.modules, location.module);
    assert_non_null(module);
    return module_function_at(module, location.offset).function;
}

static inline struct location rig_locate(const struct rig *rig, pid_t pid, uint64_t address)
{
    return code_tracker_locate(rig->tracker, (uint32_t)pid, clock_now_ns(), address);
}
