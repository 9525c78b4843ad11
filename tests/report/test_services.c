/* Wall-clock times, titles and services, from events to the report's text and JSON. */
#include "model/titles.h"
#include "report/merge.h"
#include "tests/support/plot.h"

#include <string.h>

enum {
    WEB = 7,
    DB = 8,
    CC = 20, /* and the next ones */
    ROUNDS = 6,
    ROUND_US = 100000
};

/* 2026-03-14 13:02:10 UTC, by `date -u -d @1773493330`. */
#define START_WALL_NS (INT64_C(1773493330) * 1000000000)

static void tell_wall_clock(struct plot *plot, uint64_t at_us, int64_t set_by_s,
                            int32_t utc_offset_s)
{
    struct event *event = plot_event(plot, EVENT_WALL_CLOCK, at_us, CPU_UNKNOWN, 0);
    event->wall_clock.offset_ns = START_WALL_NS - (int64_t)AT(0) + set_by_s * 1000000000;
    event->wall_clock.utc_offset_s = utc_offset_s;
    event->wall_clock.has_zone = true;
}

static void tell_title(struct plot *plot, uint64_t at_us, uint32_t pid, enum title_kind kind,
                       const char *title)
{
    struct event *event = plot_event(plot, EVENT_TITLE, at_us, CPU_UNKNOWN, pid);
    event->text = title;
    event->title.kind = (uint8_t)kind;
    event->title.age_ns = 0;
}

static void tell_process(struct plot *plot, uint32_t pid, const char *name, bool is_target,
                         uint32_t cgroup, const char *service)
{
    struct event *task =
        plot_add(plot, is_target ? ev_target(0, pid, pid, name) : ev_task(0, pid, pid, name));
    task->task.cgroup = cgroup;
    plot_add(plot, (struct event){.kind = EVENT_SERVICE,
                                  .cpu = CPU_UNKNOWN,
                                  .text = service,
                                  .service = {cgroup, SERVICE_NAME}});
}

/* In each round, another compiler preempts the database for 30 ms and the web server for 10. */
static void tell_rounds(struct plot *plot, bool with_web)
{
    static const char *const sources[] = {"cc1 big.c", "cc1 small.c"};
    static const char *const statements[] = {"postgres: app db UPDATE", "postgres: app db SELECT"};
    tell_wall_clock(plot, 0, 0, 3600);
    tell_process(plot, WEB, "nginx", with_web, 1, "web.service");
    tell_process(plot, DB, "postgres", true, 2, "db.service");
    for (uint32_t round = 0; round < ROUNDS; round++) {
        const uint64_t at_us = round * ROUND_US + 100;
        tell_process(plot, CC + round, "cc1", false, 3, "build.service");
        tell_title(plot, 0, CC + round, TITLE_ARGUMENTS, sources[round % 2]);
        plot_run(plot, at_us, 0, DB);
        plot_switch(plot, at_us + 100, 0, THREAD_RUNNABLE, CC + round);
        tell_title(plot, at_us + 100, DB, TITLE_SAMPLED, statements[round % 2]);
        plot_switch(plot, at_us + 30100 - round, 0, THREAD_SLEEPING, DB);
        plot_sample(plot, SAMPLE_WAIT, at_us + 100, at_us + 30110, 0, "execute<main", NULL);
        plot_switch(plot, at_us + 30200, 0, THREAD_SLEEPING, WEB);
        plot_switch(plot, at_us + 30300, 0, THREAD_RUNNABLE, CC + round);
        plot_switch(plot, at_us + 40300 - round, 0, THREAD_SLEEPING, WEB);
        plot_sleep(plot, at_us + 40400, 0);
    }
}

static void a_finding_has_the_time_and_titles_of_its_moment(void **state)
{
    struct plot *plot = *state;
    tell_rounds(plot, false);
    const struct report *report = plot_report(plot, ROUNDS * ROUND_US);
    assert_int_equal(report->stall_groups.count, 1);
    assert_string_equal(report->stalls.items[0]->task.title, "postgres: app db UPDATE");
    assert_string_equal(report->stalls.items[1]->task.title, "postgres: app db SELECT");
    assert_string_equal(report->stalls.items[1]->culprits.items[0].task.title, "cc1 small.c");
    assert_string_equal(report->threads.items[0].task.title, "postgres: app db");

    const char *text = plot_text(plot);
    assert_contains(text, "postgres: app db UPDATE (8) at 14:02:10.000 (+0.000 s), 5 like it");
    assert_contains(text, "CPU 0 ran    cc1 big.c (20, build.service) 100%");
    assert_contains(text, "Recorded db.service from 2026-03-14 14:02:10 +01:00.");
    assert_lacks(text, "Services");
    const char *json = plot_json(plot);
    assert_contains(json, "\"thread\": \"postgres\", \"title\": \"postgres: app db SELECT\", "
                          "\"service\": {\"name\": \"db.service\"");
    assert_contains(json, "\"start_time\": \"2026-03-14T14:02:10.100200+01:00\"");
}

static void a_title_that_no_stack_vouches_for_is_not_claimed(void **state)
{
    struct plot *plot = *state;
    tell_rounds(plot, false);
    plot_report(plot, ROUNDS * ROUND_US);
    const struct thread *db = thread_of(plot->model, DB, AT(0));
    assert_string_equal(thread_title_within(db, (struct window){AT(50000), AT(60000)}),
                        "postgres: app db");
    assert_string_equal(process_title_at(db->owner, AT(50000)), "postgres: app db UPDATE");
    assert_string_equal(process_title_at(db->owner, AT(150000)), "postgres: app db SELECT");
}

static void forks_keep_a_command_line_and_execs_drop_it(void **state)
{
    struct plot *plot = *state;
    plot_add(plot, ev_target(0, 1, 1, "sh"));
    tell_title(plot, 1, 1, TITLE_ARGUMENTS, "sh backup.sh");
    for (uint32_t child = 2; child <= 4; child++)
        plot_add(plot, ev_fork(AT(10), child, child, 1));
    plot_add(plot, ev_exec(AT(20), 0, 3, 3, "true"));
    tell_title(plot, 30, 4, TITLE_READ, "pool: master [app]");
    plot_add(plot, ev_fork(AT(40), 5, 5, 4));
    plot_add(plot, ev_fork(AT(40), 6, 6, 4));
    tell_title(plot, 50, 6, TITLE_SAMPLED, "pool: master [app]");
    tell_title(plot, 60, 6, TITLE_SAMPLED, "pool: worker [app]");
    const struct report_thread *threads = plot_report(plot, 100)->threads.items;
    assert_string_equal(threads[1].task.title, "sh backup.sh");
    assert_null(threads[2].task.title);
    assert_string_equal(threads[3].task.title, "pool: master [app]");
    assert_null(threads[4].task.title);
    assert_string_equal(threads[5].task.title, "pool: worker [app]");
}

static void services_are_ranked_by_time_lost(void **state)
{
    struct plot *plot = *state;
    tell_rounds(plot, true);
    const struct report *report = plot_report(plot, ROUNDS * ROUND_US);
    assert_int_equal(report->services.count, 2);
    assert_int_equal(report->services.items[0].stalled_ns, US(ROUNDS * 30000 - 15));
    assert_int_equal(report->services.items[1].stalled_ns, US(ROUNDS * 10000 - 15));
    const char *text = plot_text(plot);
    assert_contains(text, "\nServices by time lost\n"
                          "  180 ms  db.service: 6 stalls, at worst 30.0 ms; 100% cpu_contention\n"
                          "            180 ms  100%  cc1 (several, build.service)\n"
                          " 60.0 ms  web.service: 6 stalls, at worst 10.0 ms; 100% cpu_contention\n"
                          "           60.0 ms  100%  cc1 (several, build.service)\n"
                          "\nWorst stalls\n");
    assert_contains(text, "nginx (7, web.service) at");
    assert_contains(text, "Services, busiest first");
}

static struct report *report_of_rounds(const struct plot *plot, uint64_t first, uint64_t end)
{
    struct model *model = plot_model(plot, first * ROUND_US, end * ROUND_US);
    struct report *report = report_of(model, plot->options);
    model_free(model);
    return report;
}

static void services_and_the_wall_clock_merge(void **state)
{
    struct plot *plot = *state;
    tell_rounds(plot, true);
    tell_wall_clock(plot, 4 * ROUND_US, 5, -9000);
    plot_report(plot, ROUNDS * ROUND_US);
    plot_take_profile(plot);
    char *json = xstrdup(plot_json(plot));
    assert_contains(json, "2026-03-14T14:02:10.300200+01:00");
    assert_contains(json, "2026-03-14T10:32:15.400200-02:30");
    struct report *earlier = report_of_rounds(plot, 0, 3),
                  *later = report_of_rounds(plot, 3, ROUNDS);
    report_free(plot->report);
    plot->report = report_merge(earlier, later);
    report_free(earlier);
    report_free(later);
    plot_take_profile(plot);
    assert_string_equal(plot_json(plot), json);
    free(json);
}

static void titles_and_services_stay_text(void **state)
{
    struct plot *plot = *state;
    tell_rounds(plot, true);
    tell_process(plot, WEB, "nginx", true, 1,
                 "/a/path/that/is/far/longer/than/any/column/is/\033[2J\xff\"");
    tell_title(plot, 0, WEB, TITLE_READ,
               "nginx: a title that is far longer than any column is \033[2J\n\xff\"");
    plot_report(plot, ROUNDS * ROUND_US);
    assert_contains(plot_text(plot), "nginx: ... any column is \\x1b[2J\\x0a\\xff\" (7,");
    assert_lacks(plot_text(plot), "\033");
    assert_contains(plot_json(plot), "column is \\u001b[2J\\u000a\\ufffd\\\"\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(a_finding_has_the_time_and_titles_of_its_moment),
        plot_test(a_title_that_no_stack_vouches_for_is_not_claimed),
        plot_test(forks_keep_a_command_line_and_execs_drop_it),
        plot_test(services_are_ranked_by_time_lost),
        plot_test(services_and_the_wall_clock_merge),
        plot_test(titles_and_services_stay_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
