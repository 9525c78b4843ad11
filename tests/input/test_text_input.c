/* Branches in `perf script` text, and what damage to the text does. */
#include "input/perf_text/input.h"

#include "input/perf_text/lines.h"
#include "tests/support/model_text.h"
#include "tests/support/opened_text.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOWHERE "0 [unknown]"
#define ERROR_LINE " instruction trace error type 1 "

#define CALLS                                                                                      \
    AT(100)                                                                                        \
    "tr strt " NOWHERE " => 1000 main+0x0\n" AT(110) "call 1010 main+0x10 => 2000 parse+0x0\n" AT( \
        120) "jcc 2004 parse+0x4 => 2008 parse+0x8\n" AT(130) "return 2010 parse+0x10 => 1015 "    \
                                                              "main+0x15\n"

static void test_calls_and_tail_calls(void **state)
{
    (void)state;
    assert_spans(
        CALLS AT(140) "call 1020 main+0x20 => 3000 f+0x0\n" AT(
            150) "jmp 3004 f+0x4 => 4000 g+0x0\n" AT(160) "jcc 4004 g+0x4 => 9000 "
                                                          "g.cold+0x0\n" AT(170) "return 9004 "
                                                                                 "g.cold+0x4 "
                                                                                 "=> 1025 "
                                                                                 "main+0x25\n",
        "~main{parse f g}", NULL);
}

static void test_the_kernel_nests_in_what_entered_it(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"syscall", "sysret"}, {"int", "iret"}, {"hw int", "iret"}};
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        char *text = xasprintf(
            CALLS AT(140) "%s 1020 main+0x20 => ffffffff81000000 entry+0x0\n" AT(
                150) "%s ffffffff81000010 entry+0x10 => 1022 main+0x22\n" AT(160) "call 1030 "
                                                                                  "main+0x30 => "
                                                                                  "3000 f+0x0\n",
            pairs[i][0], pairs[i][1]);
        assert_spans(text, "~main{parse entry f}", NULL);
        free(text);
    }
}

static void test_frames_outlast_a_pause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"tr end", "tr strt", "~main{parse f{[in the kernel] g}}"},
        {"tr end  async", "tr strt jmp", "~main{parse f{[in the kernel] g}}"},
        {"tr end  syscall", "tr strt", "~main{parse f{[syscall] g}}"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char *text = xasprintf(CALLS AT(140) "call 1020 main+0x20 => 3000 f+0x0\n" AT(
                                   150) "%s 3004 f+0x4 => " NOWHERE
                                        "\n" AT(160) "%s " NOWHERE " => 3006 f+0x6\n" AT(
                                            170) "call 3010 f+0x10 => 4000 g+0x0\n",
                               cases[i][0], cases[i][1]);
        assert_spans(text, cases[i][2], NULL);
        free(text);
    }
}

static void test_branches_out_of_traced_code(void **state)
{
    (void)state;
    struct opened opened = open_text(CALLS AT(
        140) "tr end  call 1020 main+0x20 => " NOWHERE
             "\n" AT(150) "tr strt tr end " NOWHERE " => 1025 main+0x25\n" AT(
                 160) "tr strt " NOWHERE
                      " => 1025 main+0x25\n" AT(170) "call 1030 main+0x30 => 3000 f+0x0\n" AT(
                          180) "tr end  return 3004 f+0x4 => " NOWHERE "\n");
    assert_int_equal(opened.counts.calls, 3);
    assert_string_equal(spans_of(&opened, 7), "~main{parse [in the kernel] f}");
    assert_remark(&opened, NULL);
    close_text(&opened);
}

static void test_an_aborted_transaction_leaves_its_calls(void **state)
{
    (void)state;
    assert_spans(CALLS AT(140) "call (x) 1020 main+0x20 => 3000 f+0x0\n" AT(
                     150) "tx abrt 3004 f+0x4 => 1040 main+0x40\n" AT(160) "call 1050 main+0x50 => "
                                                                           "4000 g+0x0\n",
                 "~main{parse f g}", NULL);
}

static void test_calls_are_guessed_without_flags(void **state)
{
    (void)state;
    assert_spans("sh 7 0.000000100: 1 branches:u: 1010 main+0x10 (/a) => 2000 f+0x0 (/a)\n"
                 "sh 7 0.000000110: 1 branches:u: 2004 f+0x4 (/a) => 1015 main+0x15 (/a)\n"
                 "sh 7 0.000000120: 1 branches:u: 1020 main+0x20 (/a) => 3000 g+0x0 (/a)\n",
                 "~main{f g}", "-F +flags");
}

static void test_trace_errors_are_gaps(void **state)
{
    (void)state;
    static const struct {
        const char *fields, *reason;
        uint64_t losses;
    } cases[] = {
        {"time 0.000000140 cpu 0 pid 5 tid 7 ip 0x1 code 7: Overflow packet", "PT overflow", 1},
        {"cpu -1 pid -1 tid -1 ip 0 code 8: Lost trace data", "PT data lost: the ring was full", 1},
        {"cpu 0 pid 5 tid 7 ip 0x1 code 6: No match", "PT decode error: No match", 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char *text =
            xasprintf(CALLS ERROR_LINE
                      "%s\n" AT(200) "tr strt " NOWHERE
                                     " => 3004 f+0x4\n" AT(210) "call 3010 f+0x10 => 4000 g+0x0\n",
                      cases[i].fields);
        char *expected = xasprintf("~main{parse} <%s> ~f{g}", cases[i].reason);
        struct opened opened = open_text(text);
        assert_string_equal(spans_of(&opened, 7), expected);
        assert_int_equal(opened.counts.decode_errors, 1);
        assert_int_equal(opened.counts.pt_gaps, cases[i].losses);
        assert_remark(&opened, NULL);
        close_text(&opened);
        free(expected);
        free(text);
    }
}

static void test_comments_blanks_and_psb_change_nothing(void **state)
{
    (void)state;
    assert_spans(
        "\xef\xbb\xbf# ========\r\n# captured on : 1 2.5: x\r\n#\r\n\r\n" CALLS "\n  \n"
        "# " AT(
            131) "call 1010 main+0x10 => 2000 no+0x0\n"
                 "#" AT(132) "call 1010 main+0x10 => 2000 no+0x0\n" AT(
                     133) "1 psb: psb offs: 0x1000 0 1015 main+0x15\n" AT(134) "psb offs: 0x2000 0 "
                                                                               "1015 "
                                                                               "main+0x15\n" AT(
                                                                                   140) "call 1020 "
                                                                                        "main+0x20 "
                                                                                        "=> 3000 "
                                                                                        "f+0x0\r\n",
        "~main{parse f}", NULL);
}

static void test_strange_lines_are_counted_and_the_first_is_shown(void **state)
{
    (void)state;
    assert_spans(CALLS "\n" AT(135) "1 branches: warp\033 1 a => 2 b\n"
                                    "Warning:\n" AT(136) "warp 1 a => 2 b\n" AT(
                                        140) "call 1020 main+0x20 => 3000 f+0x0\n",
                 "~main{parse f}",
                 "skipped 3 lines that were not understood; the first is line 6: " AT(
                     135) "1 branches: warp\\x1b 1");
}

static void test_a_perf_map_names_what_perf_did_not(void **state)
{
    (void)state;
    char path[] = "/tmp/hybridtrace-map-XXXXXX";
    const int fd = mkstemp(path);
    dprintf(fd, "5000 100 JS:*run a.js:1\n");
    close(fd);
    const char text[] =
        CALLS AT(140) "call 1020 main+0x20 => 5000 [unknown] (/tmp/perf-5.map)\n" AT(
            150) "call 5010 [unknown] (/tmp/perf-5.map) => 5020 [unknown] (/lib/b.so)\n";
    struct opened opened = open_bytes(text, strlen(text), path);
    unlink(path);
    assert_non_null(opened.recording);
    assert_string_equal(spans_of(&opened, 7), "~main{parse JS:*run a.js:1{b.so@0x5020}}");
    close_text(&opened);
}

static void test_a_cut_anywhere_keeps_what_came_before(void **state)
{
    (void)state;
    const char text[] = CALLS AT(140) "call 1020 main+0x20 => 3000 last+0x0\n";
    for (size_t length = strlen(CALLS) + 1; length < strlen(text); length++) {
        struct opened opened = open_bytes(text, length, NULL);
        assert_non_null(opened.recording);
        assert_string_equal(spans_of(&opened, 7),
                            length + 1 == strlen(text) ? "~main{parse last}" : "~main{parse}");
        assert_int_equal(opened.recording->model->counts.samples, 0);
        assert_non_null(strstr(opened.remarks.text, "cut off"));
        close_text(&opened);
    }
}

static void test_text_without_events_is_refused(void **state)
{
    (void)state;
    const char text[] = "# ========\n# perf version : 6.1\nsh cycles: 1010 main\n";
    struct opened opened = open_bytes(text, strlen(text), NULL);
    assert_null(opened.recording);
    assert_non_null(strstr(opened.error.message, "the column tid, and time or event"));
    close_text(&opened);
}

/* Each would take hours if a parser looked back from every piece. */
static void test_long_lines_take_linear_time(void **state)
{
    (void)state;
    static const char *const pieces[] = {":", "1.1: ", " => ", "+0x", "(", ")", "a", "a:1 [", "\t"};
    static const char *const starts[] = {"", AT(135) "call 1 ", AT(135) "cycles: 1 ",
                                         AT(135) "sched:sched_switch: "};
    for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
        struct buffer text = {0};
        buffer_bytes(&text, CALLS, strlen(CALLS));
        for (size_t j = 0; j < ARRAY_SIZE(starts); j++) {
            buffer_bytes(&text, starts[j], strlen(starts[j]));
            for (size_t bytes = 0; bytes < TEXT_LINE_LIMIT_BYTES - KIB; bytes += strlen(pieces[i]))
                buffer_bytes(&text, pieces[i], strlen(pieces[i]));
            buffer_bytes(&text, "\n", 1);
        }
        struct opened opened = open_bytes(text.items, text.count, NULL);
        assert_int_equal(opened.counts.calls, 1);
        close_text(&opened);
        vec_fini(&text);
    }
}

static void test_a_line_over_the_limit_is_skipped(void **state)
{
    (void)state;
    char *text = xasprintf(CALLS AT(135) "call 1020 main+0x20 => 3000 f%0*d+0x0\n" AT(
                               140) "call 1020 main+0x20 => 4000 g+0x0\n",
                           (int)TEXT_LINE_LIMIT_BYTES, 0);
    assert_spans(text, "~main{parse <lost samples> g}", "it is line 5");
    free(text);
}

static void test_the_frames_of_a_lost_line_go_to_no_other_sample(void **state)
{
    (void)state;
    char *text =
        xasprintf(AT(100) "1 cycles:\n\t1010 main+0x10 (/a)\n\n" AT(110) "1 cycles: %0*d\n"
                                                                         "\t2010 other+0x10 (/a)\n",
                  (int)TEXT_LINE_LIMIT_BYTES, 0);
    struct opened opened = open_text(text);
    const struct thread *thread = thread_of(opened.recording->model, 7, 100);
    assert_int_equal(thread->samples.count, 1);
    assert_string_equal(thread->samples.items[0].user->function->name, "main");
    assert_null(thread->samples.items[0].user->caller);
    assert_int_equal(opened.recording->model->counts.lost_samples, 1);
    close_text(&opened);
    free(text);
}

static void test_too_many_names_are_refused(void **state)
{
    (void)state;
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    for (int i = 0; i < 11000; i++)
        fprintf(out, AT(100) "1 event%d: 1010 main+0x10\n", i);
    fclose(out);
    struct opened opened = open_bytes(text, length, NULL);
    assert_null(opened.recording);
    assert_non_null(strstr(opened.error.message, "more than 10,000 kinds of event"));
    assert_non_null(strstr(opened.error.message, "before line 10001"));
    close_text(&opened);
    free(text);
}

static void test_damage_to_any_byte_leaves_a_sound_model(void **state)
{
    (void)state;
    char text[] = CALLS ERROR_LINE "time 0.000000140 cpu 0 pid 5 tid 7 ip 0x1 code 7: O\n" SCHEDULE;
    static const char replacements[] = {'\0', '\n', ' ', '9'};
    for (size_t i = 0; i < sizeof(text) - 1; i++) {
        const char original = text[i];
        for (size_t j = 0; j < sizeof(replacements); j++) {
            text[i] = replacements[j];
            struct opened opened = open_bytes(text, sizeof(text) - 1, NULL);
            if (opened.recording)
                assert_model_is_sound(opened.recording->model);
            else
                assert_true(!text[i] && i < strcspn(CALLS, "\n") + 1);
            close_text(&opened);
        }
        text[i] = original;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_calls_and_tail_calls),
        cmocka_unit_test(test_the_kernel_nests_in_what_entered_it),
        cmocka_unit_test(test_frames_outlast_a_pause),
        cmocka_unit_test(test_branches_out_of_traced_code),
        cmocka_unit_test(test_an_aborted_transaction_leaves_its_calls),
        cmocka_unit_test(test_calls_are_guessed_without_flags),
        cmocka_unit_test(test_trace_errors_are_gaps),
        cmocka_unit_test(test_comments_blanks_and_psb_change_nothing),
        cmocka_unit_test(test_strange_lines_are_counted_and_the_first_is_shown),
        cmocka_unit_test(test_a_perf_map_names_what_perf_did_not),
        cmocka_unit_test(test_a_cut_anywhere_keeps_what_came_before),
        cmocka_unit_test(test_text_without_events_is_refused),
        cmocka_unit_test(test_long_lines_take_linear_time),
        cmocka_unit_test(test_a_line_over_the_limit_is_skipped),
        cmocka_unit_test(test_the_frames_of_a_lost_line_go_to_no_other_sample),
        cmocka_unit_test(test_too_many_names_are_refused),
        cmocka_unit_test(test_damage_to_any_byte_leaves_a_sound_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
