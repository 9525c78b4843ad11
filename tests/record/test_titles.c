#include "record/identity/cgroup_lookup.h"
#include "record/identity/process_lookup.h"
#include "tests/support/unit.h"
#include "trace/clock.h"

#include <semaphore.h>

#define ADDRESS UINT64_C(0x7ffd12345678)
/* A literal whose words are separated by "|". */
#define LIST(text) list_of(text, (char[sizeof(text)]){0})

static struct argument_list list_of(const char *text, char *room)
{
    for (size_t i = 0; text[i]; i++)
        room[i] = (char)(text[i] == '|' ? '\0' : text[i]);
    return (struct argument_list){room, strlen(text) + 1};
}

static enum path_kind find_path(void *context, const char *path)
{
    static const char *const files[] = {"src/big.c", "/tmp/cc1.s",
                                        "/dev/zero", "big.d",
                                        "tls.pem",   "/srv/a-very-long-script-name.sh",
                                        "a",         "b",
                                        "c",         "d"};
    (void)context;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (strcmp(path, files[i]) == 0)
            return PATH_FILE;
    return strcmp(path, "/var/lib/") == 0 || strcmp(path, ".") == 0 ? PATH_FOLDER : PATH_MISSING;
}

static void assert_title(char *title, const char *expected)
{
    assert_string_equal(title ? title : "(none)", expected ? expected : "(none)");
    free(title);
}

static char *safe(const char *name, struct argument_list list)
{
    return title_of_arguments(name, list, ARGS_SAFE, &(struct path_finder){find_path, NULL});
}

static void files_and_short_numbers_are_kept(void **state)
{
    (void)state;
    assert_title(safe("sleep", LIST("sleep|0.9")), "sleep 0.9");
    assert_title(safe("cc1", LIST("/usr/lib/gcc/cc1|-quiet|-I|/var/lib/|-MMD|big.d|-DN=1|src/big.c|"
                                  "-dumpbase|src/big.c|-o|/tmp/cc1.s")),
                 "cc1 big.c");
    assert_title(safe("dd", LIST("dd|if=/dev/zero|of=missing|bs=1M")), "dd zero");
    assert_title(safe("du", LIST("du|.|/var/lib/")), "du lib");
    assert_title(safe("server", LIST("server|--port|6380|250ms")), "server 6380 250ms");
    assert_title(safe("cat", LIST("cat|a|b|c|d")), "cat a b c");
    assert_title(safe("a-very-long-scr", LIST("/bin/sh|/srv/a-very-long-script-name.sh")), NULL);
}

static void all_else_is_dropped(void **state)
{
    (void)state;
    assert_title(safe("curl", LIST("hunter2|-u|me:hunter2|https://host/?t=1|hunter2")), NULL);
    assert_title(safe("pay", LIST("pay|123456|4111111111111111|1.2345|12ab|-5|.|")), NULL);
    assert_title(safe("cli", LIST("cli|-a|1234|--Password|1234|auth|1234|--pin=1234")), NULL);
    assert_title(safe("tls", LIST("tls|--key|tls.pem|--keyfile=tls.pem")), NULL);
    assert_title(safe("sh", LIST("sh|-c|cat src/big.c hunter2")), NULL);
    struct argument_list cut = LIST("pay|123456");
    cut.size_bytes -= 3;
    assert_title(safe("pay", cut), NULL);
}

static void an_option_takes_everything_or_nothing(void **state)
{
    (void)state;
    assert_title(title_of_arguments("curl", LIST("/bin/curl|-u|me:hunter2"), ARGS_ALL, NULL),
                 "/bin/curl -u me:hunter2");
    assert_title(title_of_arguments("sleep", LIST("sleep|1"), ARGS_NONE, NULL), NULL);
    struct argument_words words = {0};
    assert_title(title_of_own("nginx: master -g x=1", ADDRESS, ARGS_ALL, &words),
                 "nginx: master -g x=1");
    assert_title(title_of_own("nginx: worker", ADDRESS, ARGS_NONE, &words), NULL);
}

static void a_title_is_cut_where_a_command_line_begins(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"postgres: 15/main: app db 10.0.0.7(51412) UPDATE waiting", NULL},
        {"sshd: user@pts/0", NULL},
        {"nginx: master process /usr/sbin/nginx -g env T=1;", "nginx: master process"},
        {"php-fpm: master process (/etc/php-fpm.conf)", "php-fpm: master process"},
        {"/usr/bin/redis-server 127.0.0.1:6379   ", "redis-server 127.0.0.1:6379"},
        {"npm exec deploy --token hunter2", "npm exec deploy"},
        {"queue worker redis://:hunter2@host", "queue worker"},
        {"sync to me:hunter2@host", "sync to"},
        {"job run TOKEN=hunter2", "job run"},
    };
    struct argument_words words = {0};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_title(title_of_own(cases[i][0], ADDRESS, ARGS_SAFE, &words),
                     cases[i][cases[i][1] != NULL]);
    assert_title(title_of_own("/opt/chrome --type=renderer", ADDRESS, ARGS_SAFE, &words), NULL);
}

static void a_title_does_not_bring_back_a_dropped_argument(void **state)
{
    (void)state;
    struct argument_words words = {0};
    argument_words_add(&words, ADDRESS, LIST("postgres|-x|hunter2"));
    for (uint64_t other = 1; other < 200000; other++) {
        argument_words_add(&words, ADDRESS + other, LIST("make|all"));
        if (other % 20000 == 0)
            assert_title(title_of_own("db: postgres hunter2 idle", ADDRESS, ARGS_SAFE, &words),
                         "db: postgres");
    }
    assert_true(words.recent.count + words.older.count < 100000);
    argument_words_fini(&words);

    assert_false(is_own_title("tool hunter2", sizeof("tool hunter2")));
    assert_false(is_own_title("tool", 100));
    assert_true(is_own_title("tool worker", 100));
    assert_true(is_own_title("tool: worker", sizeof("tool: worker")));
}

static void the_deeper_of_v1_and_v2_names_the_service(void **state)
{
    (void)state;
    assert_title(service_cgroup_in("0::/system.slice/a.service\n"), "/system.slice/a.service");
    assert_title(service_cgroup_in("5:memory:/m/n\n4:cpu,cpuacct:/c\n3:pids:/\n0::/\n"), "/c");
    assert_title(service_cgroup_in("3:pids:/docker/4f1d\n0::/system.slice/containerd.service\n"),
                 "/docker/4f1d");
    assert_title(service_cgroup_in("4:cpu:/user.slice\n0::/user.slice/a:b.scope\n"),
                 "/user.slice/a:b.scope");
    assert_title(service_cgroup_in("4:cpu:/\n0::/\n"), NULL);
    assert_title(service_cgroup_in(""), NULL);
}

struct gated_lookup {
    struct lookup lookup;
    sem_t gate;
    sem_t freed;
};

static void wait_at_gate(struct lookup *lookup)
{
    sem_wait(&CONTAINER_OF(lookup, struct gated_lookup, lookup)->gate);
}

static void note_freed(struct lookup *lookup)
{
    sem_post(&CONTAINER_OF(lookup, struct gated_lookup, lookup)->freed);
}

static void a_lookup_that_hangs_holds_up_nobody(void **state)
{
    (void)state;
    struct gated_lookup lookups[2];
    struct lookup_queue *queue = lookup_queue_new();
    for (uint32_t is_open = 0; is_open < 2; is_open++) {
        lookups[is_open].lookup = (struct lookup){.run = wait_at_gate, .free = note_freed};
        sem_init(&lookups[is_open].gate, 0, is_open);
        sem_init(&lookups[is_open].freed, 0, 0);
        lookup_queue_add(queue, &lookups[is_open].lookup);
    }
    struct lookup *done = NULL;
    for (const uint64_t deadline_ns = clock_now_ns() + 60 * NS_PER_S;
         !(done = lookup_queue_take(queue)) && clock_now_ns() < deadline_ns;)
        lookup_queue_wait(queue, deadline_ns);
    assert_ptr_equal(done, &lookups[1].lookup);
    lookup_queue_free(queue);
    sem_post(&lookups[0].gate);
    assert_int_equal(sem_wait(&lookups[0].freed), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_and_short_numbers_are_kept),
        cmocka_unit_test(all_else_is_dropped),
        cmocka_unit_test(an_option_takes_everything_or_nothing),
        cmocka_unit_test(a_title_is_cut_where_a_command_line_begins),
        cmocka_unit_test(a_title_does_not_bring_back_a_dropped_argument),
        cmocka_unit_test(the_deeper_of_v1_and_v2_names_the_service),
        cmocka_unit_test(a_lookup_that_hangs_holds_up_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
