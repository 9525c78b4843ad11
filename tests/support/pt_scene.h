/* A recording of scripted PT for code in the test program itself. A tick is 1 ns. */
#pragma once

#include "spans/spans.h"
#include "tests/support/events.h"
#include "tests/support/pt_script.h"
#include "tests/support/span_log.h"
#include "tests/support/unit.h"

/* For use within __asm__. */
#define FUNCTION(name, body) \
    ".type " name ",@function\n" name ": " body "\n.size " name ",.-" name "\n"

enum {
    A = 7,
    B = 8,
    OTHER = 9,
    CPUS = 2
};

struct pt_scene {
    struct function_table *functions;
    struct module_set *modules;
    struct event map; /* of the test program's code, in A */
    struct model *model;
    struct buffer rings[CPUS];
    struct pt_data pt;
    struct decode_options options;
    bool engines_may_differ;

    /* The results. */
    struct span_log *log;
    struct call_counts counts;
    struct pt_counts decoded;
    VEC(struct branch) branches;
};

/* A and B share a process, and A is on CPU 0 from the start. */
#define SCENE(f, end_ns, ...)                                                        \
    ((f)->model = MODEL(1, end_ns, ev_target(0, A, A, "a"), ev_target(0, A, B, "b"), \
                        ev_task(0, OTHER, OTHER, "other"), (f)->map,                 \
                        ev_switch(1, 0, 0, THREAD_RUNNABLE, A), __VA_ARGS__))
#define QUIET_SCENE(f) SCENE(f, 1000000, ev_switch(1, 1, 0, THREAD_RUNNABLE, OTHER))
#define SCENE_TEST(name) cmocka_unit_test_setup_teardown(name, pt_scene_set_up, pt_scene_tear_down)

int pt_scene_set_up(void **state);
int pt_scene_tear_down(void **state);

struct pt_piece *pt_scene_add_piece(struct pt_scene *scene, uint16_t cpu, size_t from, size_t to,
                                    uint16_t flags);
/*
 * Takes each ring whole, unless the test has made pieces. Fails the test unless libipt on one
 * thread and the default engine on three give the same branches.
 */
void pt_scene_decode(struct pt_scene *scene);
