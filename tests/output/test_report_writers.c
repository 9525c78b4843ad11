#include "output/json/report.h"
#include "output/text/report.h"
#include "tests/support/events.h"
#include "tests/support/properties.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define MS NS_PER_MS
#define FOREIGN (FOREIGN_ID_BASE + 4000000)

struct fixture {
    struct model *model;
    struct report *report;
    char *text;
};

static struct model *make_model(void)
{
    return MODEL(1 * MS, 101 * MS, ev_target(0, 7, 7, "a\033[2J\xff"),
                 ev_target(0, 7, FOREIGN, "a name far longer than any column"),
                 ev_switch(1 * MS, 0, 0, THREAD_RUNNABLE, 7),
                 ev_switch(1 * MS, 1, 0, THREAD_RUNNABLE, FOREIGN), ev_enter(2 * MS, 0, 7, 202, 0),
                 ev_switch(3 * MS, 0, 7, THREAD_SLEEPING, 0), ev_waking(10 * MS, 1, 7, FOREIGN),
                 ev_wakeup(10 * MS, 7, 0), ev_switch(11 * MS, 1, FOREIGN, THREAD_SLEEPING, 0),
                 ev_switch(40 * MS, 0, 0, THREAD_RUNNABLE, 7),
                 ev_return(41 * MS, 0, 7, 202, -ETIMEDOUT), ev_lost(91 * MS, 0, 5 * MS, 1234));
}

static int set_up(void **state)
{
    struct fixture *fixture = xcalloc(1, sizeof(*fixture));
    fixture->model = make_model();
    fixture->report = report_of(fixture->model, (struct report_options){MS, .top = 10});
    fixture->report->call_source = CALL_SOURCE_INTEL_PT;
    fixture->report->counts.calls = 5000;
    fixture->report->counts.pt_bytes = 2 * MIB;
    fixture->report->counts.decode_errors = 3;
    fixture->report->counts.lost_pt_gaps = 1;
    /* The report is a value, so no writer may miss the model. */
    model_free(fixture->model);
    fixture->model = make_model();
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    report_free(fixture->report);
    model_free(fixture->model);
    free(fixture->text);
    free(fixture);
    return 0;
}

enum form {
    PLAIN,
    COLOURED,
    JSON
};

static const char *render(struct fixture *fixture, enum form form)
{
    size_t size_bytes;
    struct error error;
    free(fixture->text);
    FILE *out = open_memstream(&fixture->text, &size_bytes);
    assert_int_equal(form == JSON ? report_json_write(out, "memory", fixture->report, &error)
                                  : report_text_write(out, "memory", fixture->report, form, &error),
                     0);
    fclose(out);
    return fixture->text;
}

static void assert_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is missing from:\n%s", part, text);
}

static void text_shows_totals_and_stalls(void **state)
{
    const char *text = render(*state, PLAIN);
    assert_has(text, "Traced 2 threads for 100 ms");
    assert_has(text, "Calls: 5,000, from 2.00 MiB of Intel PT.");
    assert_has(text,
               "  a\\x1b[2J\\xff (7)                53.0 ms    30.0 ms    7.00 ms             1");
    assert_has(text, "  a name far l... (1077741824)    10.0 ms");
    assert_has(text,
               " 30.0 ms  a\\x1b[2J\\xff (7) at +0.009 s   an idle CPU was slow to start it\n");
    for (const char *line = text; *line; line = strchr(line, '\n') + 1)
        assert_true(strcspn(line, "\n") <= 100);
    assert_null(strchr(text, '\033'));
}

static void text_shows_every_loss(void **state)
{
    const char *text = render(*state, PLAIN);
    assert_has(text, "Lost: 1,234 kernel events.");
    assert_has(text, "Lost: 1 Intel PT section.");
    assert_has(text, "Lost: 2 undecodable Intel PT sections.");
    assert_has(text, "syscalls    unknown\n");
}

static void short_lists_say_what_they_leave_out(void **state)
{
    struct fixture *fixture = *state;
    report_free(fixture->report);
    fixture->report = report_of(fixture->model, (struct report_options){NS_PER_S, .top = 1});
    const char *text = render(fixture, PLAIN);
    assert_has(text, "  1 more                          10.0 ms");
    assert_has(
        text,
        "Nothing stalled or ran for 1.00 s or more in 100 ms, as far as the recording shows.");
}

static void colour_needs_a_willing_terminal(void **state)
{
    assert_has(render(*state, COLOURED), "\033[1;31mLost");
    FILE *file = tmpfile();
    const int fd = posix_openpt(O_RDWR | O_NOCTTY);
    if (fd < 0)
        skip_because("there are no pseudo-terminals");
    FILE *terminal = fdopen(fd, "w");
    setenv("TERM", "xterm", true);
    setenv("NO_COLOR", "", true);
    assert_true(report_text_wants_colour(terminal));
    assert_false(report_text_wants_colour(file));
    setenv("NO_COLOR", "1", true);
    assert_false(report_text_wants_colour(terminal));
    fclose(terminal);
    fclose(file);
}

static void json_has_the_same_facts(void **state)
{
    const char *text = render(*state, JSON);
    assert_has(text, "{\n  \"schema\": 1,\n  \"call_source\": \"intel_pt\",");
    assert_has(text, "\"switches\": 5,\n    \"samples\": 0,\n    \"calls\": 5000,\n"
                     "    \"pt_bytes\": 2097152,\n    \"decode_errors\": 3,\n"
                     "    \"pt_skipped_bytes\": 0\n");
    assert_has(text, "\"lost\": {\n    \"kernel_events\": 1234,\n    \"samples\": 0,\n"
                     "    \"pt_gaps\": 1,");
    assert_has(
        text,
        "{\"lost\": \"kernel_events\", \"cpu\": 0, \"start_ns\": 91000000, \"start_time\": null, "
        "\"duration_ns\": 5000000, \"count\": 1234}");
    assert_has(text, "{\"pid\": 7, \"tid\": 7, \"name\": \"a\\u001b[2J\\ufffd\", \"title\": null, "
                     "\"service\": null, \"has_exited\": false, "
                     "\"running_ns\": 53000000, \"runnable_ns\": 30000000, "
                     "\"blocked_ns\": 7000000, \"unknown_ns\": 10000000, \"syscalls\": 1}");
    assert_has(text, "\"triggers\": [],");
    assert_has(text, "\"cause\": \"wakeup_latency\", \"stalls\": 1, \"stalled_ns\": 30000000");
    assert_has(
        text,
        "\"start_ns\": 10000000, \"start_time\": null, \"duration_ns\": 30000000, \"cpu\": 0, "
        "\"preempted\": false}");
    assert_has(text, "\"syscall\": \"futex\", \"result\": -110, \"errno\": \"ETIMEDOUT\"");
}

static void a_full_disk_is_an_error(void **state)
{
    const struct fixture *fixture = *state;
    struct error error;
    FILE *full = fopen("/dev/full", "w");
    assert_int_equal(report_json_write(full, "report.json", fixture->report, &error), -ENOSPC);
    assert_has(error.message, "report.json: No space left");
    assert_int_equal(report_text_write(full, "text", fixture->report, false, &error), -ENOSPC);
    fclose(full);
}

#define with_report(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_report(text_shows_totals_and_stalls),
        with_report(text_shows_every_loss),
        with_report(short_lists_say_what_they_leave_out),
        with_report(colour_needs_a_willing_terminal),
        with_report(json_has_the_same_facts),
        with_report(a_full_disk_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
