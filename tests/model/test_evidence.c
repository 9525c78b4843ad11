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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_throttle_outlives_the_loss_of_its_cgroups_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
