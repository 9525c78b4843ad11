/* The kernel's frames on top of the user's. */
#include "tests/calls/builder_rig.h"

static void iret(struct fixture *f, uint64_t to)
{
    add_flagged(f, BRANCH_RETURN, KERNEL + IRQ + 0x40, to, BRANCH_RESUMES);
}

/* main calls f, which is in `read` from 300 to 900. */
static struct fixture *in_read(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), SYSCALL(SYS_READ, 300, 900));
    start(f, MAIN + 1);
    call(at(f, 150), MAIN + 0x10, F);
    add(at(f, 200), BRANCH_SYSCALL, F + 0x10, KERNEL + ENTRY);
    return at(f, 400);
}

/* Shows whether their frames are left. */
static void call_from_f_and_main(struct fixture *f)
{
    call(f, F + 0x20, H);
    return_to(f, F + 0x20);
    return_to(f, MAIN + 0x10);
    call(f, MAIN + 0x20, H);
}

static void kernel_frames_lie_within_their_syscall(void **state)
{
    struct fixture *f = in_read(state);
    add(f, BRANCH_INTERRUPT, KERNEL + ENTRY + 0x10, KERNEL + IRQ);
    iret(at(f, 500), KERNEL + ENTRY + 0x10);
    iret(at(f, 1000), F + 0x12);
    add(at(f, 1100), BRANCH_STOP, F + 0x20, 0);
    assert_timed(f,
                 "~main@100-1100{f@150-1100{read@300-900{entry_SYSCALL_64@301-899{irq@400-500}}}}");
}

static void nested_interrupts_leave_the_stack_intact(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    add(f, BRANCH_INTERRUPT, F, KERNEL + IRQ); /* at the call's target */
    call(f, KERNEL + IRQ + 0x10, KERNEL + THUNK);
    add(f, BRANCH_INTERRUPT, KERNEL + THUNK, KERNEL + IRQ);
    call(f, KERNEL + IRQ + 0x10, KERNEL + H);
    iret(f, KERNEL + H + 0x20); /* to itself */
    return_to(f, KERNEL + IRQ + 0x10);
    iret(f, KERNEL + THUNK);
    jump(f, KERNEL + G);
    return_to(f, KERNEL + IRQ + 0x10);
    iret(f, F);
    call_from_f_and_main(f);
    assert_shape(f, "~main{f{irq{irq{h} g} h} h}");
}

static void a_signal_handler_follows_the_kernel_s_frames(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    add(f, BRANCH_INTERRUPT, F + 8, KERNEL + IRQ);
    iret(f, HANDLER);
    add(f, BRANCH_RETURN, HANDLER + 0x20, RESTORER);
    add(f, BRANCH_SYSCALL, RESTORER + 7, KERNEL + ENTRY);
    iret(f, F + 8);
    call_from_f_and_main(f);
    assert_shape(f, "~main{f{irq handler restorer{entry_SYSCALL_64} h} h}");
}

static void stray_branches_in_the_kernel_never_reach_the_user_s_frames(void **state)
{
    struct fixture *f = in_read(state);
    call(f, KERNEL + ENTRY + 0x10, KERNEL + G);
    jump(f, KERNEL + MAIN + 0x80);
    return_to(f, KERNEL + F + 0x60);
    return_to(f, KERNEL + MAIN + 0x10);
    call(f, KERNEL + MAIN + 0x20, KERNEL + G);
    iret(at(f, 1000), F + 0x12);
    call_from_f_and_main(f);
    assert_shape(f, "~main{f{read{entry_SYSCALL_64{g main} f main{g}} h} h}");
}

static void a_gap_in_the_kernel_keeps_the_user_s_frames(void **state)
{
    struct fixture *f = in_read(state);
    gap(f, "PT overflow");
    add(at(f, 500), BRANCH_SYNC, 0, KERNEL + H + 1);
    return_to(at(f, 600), KERNEL + G + 0x10);
    return_to(at(f, 700), KERNEL + ENTRY + 0x10);
    iret(at(f, 800), F + 0x12);
    add(at(f, 1100), BRANCH_STOP, F + 0x20, 0);
    assert_timed(f, "~main@100-1100{f@150-1100{read@300-900{entry_SYSCALL_64@301-400 "
                    "<PT overflow>@400-500 ~entry_SYSCALL_64@500-800{~g@500-700{~h@500-600}}}}}");
}

static void kernel_code_that_is_missing_keeps_them_too(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    const struct branch fault = {200, F + 8, KERNEL, .kind = BRANCH_INTERRUPT};
    add_branches(f, &fault, 1);
    gap(at(f, 200), "PT decode error");
    add(at(f, 300), BRANCH_SYNC, 0, F + 0x18);
    call_from_f_and_main(f);
    assert_shape(f, "~main{f{<PT decode error> h} h}");
}

static void user_frames_end_if_the_thread_is_elsewhere_after_a_gap(void **state)
{
    struct fixture *f = in_read(state);
    gap(f, "PT overflow");
    add(at(f, 2000), BRANCH_SYNC, 0, G);
    call(f, G + 0x10, H);
    assert_shape(f, "~main{f{read{entry_SYSCALL_64 <PT overflow>}}} ~<PT overflow> ~g{h}");
}

static void an_overwritten_ring_ends_the_user_s_frames(void **state)
{
    struct fixture *f = in_read(state);
    gap(f, "no PT data");
    start(at(f, 2000), F + 0x18);
    assert_shape(f, "~main{f{read{entry_SYSCALL_64}}} <no PT data> ~f");
}

static void a_syscall_goes_on_across_a_context_switch(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), ev_enter(300, 0, TID, SYS_READ, 0), OFF_CPU(500), ON_CPU(5000),
          ev_return(6000, 0, TID, SYS_READ, 0));
    start(f, MAIN + 1);
    add(at(f, 200), BRANCH_SYSCALL, MAIN + 0x10, KERNEL + ENTRY);
    call(at(f, 400), KERNEL + ENTRY + 0x10, KERNEL + G);
    add(at(f, 600), BRANCH_STOP, KERNEL + G, 0);
    start(at(f, 5100), KERNEL + G);
    return_to(at(f, 5200), KERNEL + ENTRY + 0x10);
    iret(at(f, 6100), MAIN + 0x12);
    add(at(f, 7000), BRANCH_STOP, MAIN + 0x20, 0);
    assert_timed(f, "~main@100-7000{read@300-6000{entry_SYSCALL_64@301-5999{g@400-5200}}}");
}

static void with_only_the_kernel_traced_its_frames_lie_in_their_syscalls(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), SYSCALL(SYS_READ, 50, 400), SYSCALL(SYS_WRITE, 600, 900));
    add(f, BRANCH_SYNC, 0, KERNEL + G + 1);
    return_to(at(f, 200), KERNEL + ENTRY + 0x10);
    add(at(f, 450), BRANCH_RETURN, KERNEL + ENTRY + 0x20, 0);
    start(at(f, 550), KERNEL + ENTRY);
    call(at(f, 700), KERNEL + ENTRY + 0x10, KERNEL + H);
    return_to(at(f, 800), KERNEL + ENTRY + 0x10);
    add(at(f, 950), BRANCH_RETURN, KERNEL + ENTRY + 0x20, 0);
    assert_shape(f, "read{~entry_SYSCALL_64{~g}} write{entry_SYSCALL_64{h}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(kernel_frames_lie_within_their_syscall),
        TEST(nested_interrupts_leave_the_stack_intact),
        TEST(a_signal_handler_follows_the_kernel_s_frames),
        TEST(stray_branches_in_the_kernel_never_reach_the_user_s_frames),
        TEST(a_gap_in_the_kernel_keeps_the_user_s_frames),
        TEST(kernel_code_that_is_missing_keeps_them_too),
        TEST(user_frames_end_if_the_thread_is_elsewhere_after_a_gap),
        TEST(an_overwritten_ring_ends_the_user_s_frames),
        TEST(a_syscall_goes_on_across_a_context_switch),
        TEST(with_only_the_kernel_traced_its_frames_lie_in_their_syscalls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
