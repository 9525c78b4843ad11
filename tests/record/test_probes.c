#include "record/probes/history.h"
#include "record/probes/sites.h"
#include "record/probes/trap_filter.h"
#include "symbols/search/name_match.h"
#include "tests/support/unit.h"

static void a_copy_of_a_function_matches_but_a_fragment_does_not(void **state)
{
    (void)state;
    assert_true(probe_name_matches("parse", "parse.constprop.0.isra.0"));
    assert_true(probe_name_matches("shop::checkout", "_ZN4shop8checkoutEm.isra.0"));
    assert_true(probe_name_matches("list::operator[]", "_ZN4listixEm"));
    assert_false(probe_name_matches("shop::checkout", "_ZN4shop8checkoutEm.part.0"));
    assert_false(probe_name_matches("main", "main.serve"));
}

static void near_names_come_nearest_first_and_once(void **state)
{
    (void)state;
    static const char *const names[] = {"parse_header", "write", "purse", "Parse", "purse"};
    struct near_names near = {.wanted = "parse"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        near_names_offer(&near, names[i]);
    char *list = near_names_finish(&near);
    assert_string_equal(list, "Parse, parse_header, purse");
    free(list);
}

static void conditions_agree_with_the_processor(void **state)
{
    (void)state;
    static const int64_t values[] = {INT64_MIN, -1, 0, 1, 3, INT64_MAX};
    for (size_t pair = 0; pair < ARRAY_SIZE(values) * ARRAY_SIZE(values); pair++) {
        uint8_t taken[16] = {0};
        struct probe_hit hit = {0};
        __asm__ volatile("cmp %2, %1\n"
                         ".set code, 0\n.rept 16\n"
                         ".byte 0x0f, 0x90 + code, 0x47, code\n" /* setCC code(%rdi) */
                         ".set code, code + 1\n.endr\n"
                         "lea -128(%%rsp), %%rsp; pushf; pop %0; lea 128(%%rsp), %%rsp"
                         : "=r"(hit.value)
                         : "r"(values[pair / ARRAY_SIZE(values)]),
                           "r"(values[pair % ARRAY_SIZE(values)]), "D"(taken)
                         : "cc", "memory");
        for (uint8_t code = 0; code < 16; code++) {
            const struct probe_site site = {.exit = SITE_LEAVES, .condition = code};
            const struct site_rules rules =
                function_sites_rules(&(struct function_sites){0}, &site, ROLE_SPAN);
            assert_int_equal(site_exit_step(&rules, 0, 0, hit.value).kind == STEP_LEAVE,
                             taken[code]);
        }
    }
}

static uint64_t true_ip(const struct probe_history *history, uint64_t time_ns, uint64_t ip,
                        uint64_t sp)
{
    const struct unwind_registers registers = {.values = {[UNWIND_IP] = ip, [UNWIND_SP] = sp}};
    return probe_history_true_ip(history, 1, 7, time_ns, &registers);
}

static void an_ip_within_a_breakpoint_is_put_back(void **state)
{
    (void)state;
    struct probe_history *history = xcalloc(1, sizeof(*history));
    probe_history_add(history, &(struct past_hit){100, 0x1000, 80, 7, 1}, 1, 0x7000);
    probe_history_add(history, &(struct past_hit){200, 0x2000, 64, 7, 4}, 1, 0x7000);
    probe_history_add(history, &(struct past_hit){205, 0x3000, 64, 8, 4}, 1, 0x7000);
    assert_int_equal(true_ip(history, 90, 0x1001, 80), 0x1000);  /* after the int3 */
    assert_int_equal(true_ip(history, 110, 0x1000, 72), 0x1001); /* amid the push */
    assert_int_equal(true_ip(history, 120, 0x1001, 72), 0x1001); /* after it */
    assert_int_equal(true_ip(history, 210, 0x7080, 64), 0x2000); /* before the copy */
    assert_int_equal(true_ip(history, 220, 0x7084, 24), 0x2004); /* after it */
    assert_int_equal(true_ip(history, 230, 0x1001, 80), 0x1000); /* its hit is yet to come */
    probe_history_fini(history);
    free(history);
}

static void a_trap_that_two_links_report_counts_once(void **state)
{
    (void)state;
    /* A function of one instruction is called three times; only the second has both links. */
    static const bool is_file_wide[] = {true, false, true, false};
    struct trap_filter filter = {0};
    int count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(is_file_wide); i++) {
        const struct probe_hit hit = {.sp = 64, .tid = 7, .is_file_wide = is_file_wide[i]};
        const struct probe_hit other = {.sp = 64, .tid = 8, .is_file_wide = true};
        count += !trap_filter_is_repeat(&filter, &hit);
        assert_false(trap_filter_is_repeat(&filter, &other));
    }
    assert_int_equal(count, 3);
    trap_filter_fini(&filter);
}

static void the_end_of_a_call_that_began_before_its_probe_is_dropped(void **state)
{
    (void)state;
    struct trap_filter filter = {0};
    assert_false(trap_filter_lacks_entry(&filter, 7, 1, STEP_ENTER));
    assert_true(trap_filter_lacks_entry(&filter, 8, 1, STEP_LEAVE));
    assert_true(trap_filter_lacks_entry(&filter, 7, 2, STEP_LEAVE));
    assert_false(trap_filter_lacks_entry(&filter, 7, 1, STEP_LEAVE));
    assert_true(trap_filter_lacks_entry(&filter, 7, 1, STEP_LEAVE));
    trap_filter_fini(&filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_of_a_function_matches_but_a_fragment_does_not),
        cmocka_unit_test(near_names_come_nearest_first_and_once),
        cmocka_unit_test(conditions_agree_with_the_processor),
        cmocka_unit_test(an_ip_within_a_breakpoint_is_put_back),
        cmocka_unit_test(a_trap_that_two_links_report_counts_once),
        cmocka_unit_test(the_end_of_a_call_that_began_before_its_probe_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
