#include "arch/x86_64/syscall.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define X32_BIT (UINT32_C(1) << 30)
#define LAST_NUMBER_CHECKED 450 /* the headers may be newer than our list */

static void assert_agrees_with(const char *header, enum syscall_abi abi, uint32_t base)
{
    char line[256], name[64], scratch[SYSCALL_NAME_BYTES];
    snprintf(line, sizeof(line), "/usr/include/x86_64-linux-gnu/asm/%s", header);
    FILE *file = fopen(line, "r");
    if (!file)
        skip_because("the kernel's headers are not where Debian has them");
    size_t checked = 0;
    while (fgets(line, sizeof(line), file)) {
        if (sscanf(line, "#define __NR_%63s", name) != 1)
            continue;
        const uint32_t number = (uint32_t)strtoul(strrchr(line, ' '), NULL, 10);
        if (number > LAST_NUMBER_CHECKED && number < 512)
            continue;
        assert_string_equal(syscall_name(abi, base + number, scratch), name);
        if (!base)
            assert_int_equal(syscall_number(abi, name), number);
        checked++;
    }
    fclose(file);
    assert_true(checked > 300);
}

static void numbers_are_those_of_the_kernels_headers(void **state)
{
    (void)state;
    assert_agrees_with("unistd_64.h", ABI_X86_64, 0);
    assert_agrees_with("unistd_32.h", ABI_I386, 0);
    assert_agrees_with("unistd_x32.h", ABI_X86_64, X32_BIT);
}

static void calls_newer_than_the_headers_have_one_number_in_both_abis(void **state)
{
    (void)state;
    static const char *const names[] = {"cachestat",         "fchmodat2",
                                        "map_shadow_stack",  "futex_wake",
                                        "futex_wait",        "futex_requeue",
                                        "statmount",         "listmount",
                                        "lsm_get_self_attr", "lsm_set_self_attr",
                                        "lsm_list_modules",  "mseal",
                                        "setxattrat",        "getxattrat",
                                        "listxattrat",       "removexattrat",
                                        "open_tree_attr",    "file_getattr",
                                        "file_setattr",      "listns",
                                        "rseq_slice_yield",  "fchroot"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        assert_int_equal(syscall_number(ABI_X86_64, names[i]), LAST_NUMBER_CHECKED + 1 + i);
        assert_int_equal(syscall_number(ABI_I386, names[i]), LAST_NUMBER_CHECKED + 1 + i);
    }
}

static void unknown_calls_are_named_by_number(void **state)
{
    (void)state;
    char scratch[SYSCALL_NAME_BYTES];
    assert_string_equal(syscall_name(ABI_X86_64, 400, scratch), "syscall_400");
    assert_string_equal(syscall_name(ABI_I386, X32_BIT, scratch), "syscall_1073741824");
    assert_null(syscall_info(ABI_X86_64, 512));
    assert_null(syscall_info(ABI_X86_64, UINT32_MAX));
    assert_null(syscall_info((enum syscall_abi)7, 0));
    assert_int_equal(syscall_number(ABI_X86_64, "socketcall"), -1);
}

static void arguments_follow_the_abi(void **state)
{
    (void)state;
    const struct syscall_info *read = syscall_info(ABI_X86_64, 0);
    assert_int_equal(read->arg_count, 3);
    assert_string_equal(read->args[0].name, "fd");
    assert_int_equal(read->args[0].type, ARG_INT);
    assert_int_equal(read->args[1].type, ARG_HEX);
    assert_int_equal(read->args[2].type, ARG_SIZE);
    assert_int_equal(syscall_info(ABI_X86_64, 110)->arg_count, 0);          /* getppid */
    assert_int_equal(syscall_info(ABI_X86_64, 9)->arg_count, SYSCALL_ARGS); /* mmap */
    assert_int_equal(syscall_info(ABI_I386, 90)->arg_count, 1); /* mmap, through a pointer */
}

static void no_call_has_two_arguments_of_one_name(void **state)
{
    (void)state;
    for (uint32_t key = 0; key < 2 * 512; key++) {
        const struct syscall_info *info = syscall_info(key % 2 ? ABI_I386 : ABI_X86_64, key / 2);
        for (uint32_t i = 0; info && i < info->arg_count; i++) {
            assert_string_not_equal(info->args[i].name, "result");
            for (uint32_t j = 0; j < i; j++)
                assert_string_not_equal(info->args[i].name, info->args[j].name);
        }
    }
}

static void errors_are_named_as_the_c_library_does(void **state)
{
    (void)state;
    for (int code = 1; code <= EHWPOISON; code++)
        if (strerrorname_np(code))
            assert_string_equal(syscall_error_name(-code), strerrorname_np(code));
    assert_string_equal(syscall_error_name(-512), "interrupted");
    assert_string_equal(syscall_error_name(-4095), "error");
    assert_null(syscall_error_name(0));
    assert_null(syscall_error_name(-4096));
    assert_null(syscall_error_name(INT64_MIN));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_those_of_the_kernels_headers),
        cmocka_unit_test(calls_newer_than_the_headers_have_one_number_in_both_abis),
        cmocka_unit_test(unknown_calls_are_named_by_number),
        cmocka_unit_test(arguments_follow_the_abi),
        cmocka_unit_test(no_call_has_two_arguments_of_one_name),
        cmocka_unit_test(errors_are_named_as_the_c_library_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
