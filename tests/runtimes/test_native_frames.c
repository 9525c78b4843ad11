#include "runtimes/frames.h"

#include "tests/support/unit.h"

#include <string.h>

#define STACK(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `names` are innermost first. */
static void expect(const char *const *names, bool takes_lock, const char *own)
{
    struct function_table *functions = function_table_new();
    struct stack_table stacks = {0};
    size_t count = 0;
    while (names[count])
        count++;
    const struct stack *stack = NULL;
    while (count--)
        stack = stack_table_push(
            &stacks, stack,
            function_table_add(functions, &(struct function){.name = names[count], .module = "a"}));
    assert_int_equal(frames_take_lock(stack), takes_lock);
    assert_string_equal(frames_own(stack)->function->name, own);
    stack_table_fini(&stacks);
    function_table_free(functions);
}

static void rusts_locks_are_known_in_both_manglings(void **state)
{
    (void)state;
    expect(STACK("syscall", "<std::sync::mutex::Mutex<app::Row>>::lock", "<app::Table>::get"), true,
           "<app::Table>::get");
    expect(STACK("syscall", "std::sync::mutex::Mutex<T>::lock", "app::get"), true, "app::get");
    expect(STACK("syscall", "<parking_lot::raw_rwlock::RawRwLock>::lock_shared_slow", "app::get"),
           true, "app::get");
    expect(STACK("syscall", "<std::sys::Mutex>::lock_contended", "<std::sys::Mutex>::lock",
                 "<std::sys::Condvar>::wait", "app::next_job"),
           false, "app::next_job");
}

static void a_templates_arguments_do_not_decide(void **state)
{
    (void)state;
    expect(STACK("pthread_mutex_lock", "std::mutex::lock", "Queue<std::condition_variable>::push"),
           true, "Queue<std::condition_variable>::push");
    expect(STACK("syscall", "Holder<std::mutex::lock_tag>::wait"), false,
           "Holder<std::mutex::lock_tag>::wait");
}

static void inlined_library_code_is_not_the_applications(void **state)
{
    (void)state;
    expect(STACK("<u64>::wrapping_mul", "<usize as core::iter::range::Step>::forward",
                 "<&mut I as core::iter::Iterator>::next", "<[T]>::sort",
                 "<alloc::vec::Vec<T>>::push", "<app::Row as core::cmp::Ord>::cmp"),
           false, "<app::Row as core::cmp::Ord>::cmp");
    expect(STACK("<u8 as app::Codec>::write", "main"), false, "<u8 as app::Codec>::write");
    expect(STACK("sccp", "__clock_nanosleep", "nanosleep", "nap", "main"), false, "nap");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rusts_locks_are_known_in_both_manglings),
        cmocka_unit_test(a_templates_arguments_do_not_decide),
        cmocka_unit_test(inlined_library_code_is_not_the_applications),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
