#include "model/limits.h"
#include "tests/support/events.h"
#include "tests/support/unit.h"

static void a_throttle_outlives_the_loss_of_its_cgroups_path(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, (struct event){200, 7, .kind = EVENT_THROTTLE, .throttle.group = 5},
              (struct event){300, 7, .kind = EVENT_THROTTLE, .throttle.group = 6},
              (struct event){400, 7, .kind = EVENT_CGROUP, .text = "/web", .cgroup.group = 5});
    const struct thread *thread = thread_of(model, 7, 100);
    assert_int_equal(thread->throttles.count, 2);
    assert_string_equal(thread->throttles.items[0].cgroup, "/web");
    assert_string_equal(thread->throttles.items[1].cgroup, "(id 6)");
    model_free(model);
}

static void a_limit_is_named_by_its_own_hierarchy_and_unknown_ones_are_dropped(void **state)
{
    (void)state;
    const uint32_t group = 4 << CGROUP_ID_BITS | 5;
    struct model *model = MODEL(
        100, 900, (struct event){200, 7, .kind = EVENT_CGROUP, .text = "/cpu", .cgroup.group = 5},
        (struct event){300, 7, .kind = EVENT_LIMIT, .limit = {.group = group, .age_ns = 50}},
        (struct event){400, 7, .kind = EVENT_LIMIT, .limit.group = group + 1},
        (struct event){500, 7, .kind = EVENT_LIMIT, .limit.setting = SETTING_DIRTY_RATIO},
        (struct event){600, 7, .kind = EVENT_LIMIT, .limit.setting = LIMIT_SETTINGS},
        (struct event){600, 7, .kind = EVENT_LIMIT, .limit.effect = LIMIT_EFFECTS},
        (struct event){700, 7, .kind = EVENT_CGROUP, .text = "/web", .cgroup.group = group});
    const struct thread *thread = thread_of(model, 7, 100);
    assert_int_equal(thread->limits.count, 3);
    assert_int_equal(thread->limits.items[0].window.start_ns, 250);
    assert_string_equal(thread->limits.items[0].cgroup, "/web");
    assert_string_equal(thread->limits.items[1].cgroup, "(id 6)");
    assert_string_equal(thread->limits.items[2].cgroup, "");
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_throttle_outlives_the_loss_of_its_cgroups_path),
        cmocka_unit_test(a_limit_is_named_by_its_own_hierarchy_and_unknown_ones_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
