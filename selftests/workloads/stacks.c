// flags: -fomit-frame-pointer
/* Threads that run and wait in functions whose names the tests know. */
#include "selftests/workloads/workload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/wait.h>

#define PAGE_BYTES 4096
#define WAIT_NS (30 * MS)

static VISIBLE void compute(uint64_t duration_ns)
{
    spin_ns(duration_ns);
}

static VISIBLE void nap_here(void)
{
    sleep_ns(WAIT_NS);
}

static VISIBLE void nap_there(void)
{
    sleep_ns(WAIT_NS);
}

static VISIBLE void naps(uint64_t count)
{
    await_tracer();
    while (count--) {
        compute(10 * MS);
        nap_here();
        nap_there();
    }
}

static VISIBLE void spin(uint64_t duration_ms)
{
    await_tracer();
    compute(duration_ms * MS);
}

static VISIBLE void hog_the_cpu(uint64_t duration_ns)
{
    spin_ns(duration_ns);
}

/* The other process exists before the tracer attaches, so it is no target. */
static void beside_another(void (*other)(int fd), void (*own)(int fd))
{
    int start[2];
    int news[2];
    char byte = 0;
    MUST(pipe(start) == 0 && pipe(news) == 0);
    const pid_t child = fork();
    if (!child) {
        close(start[1]);
        if (read(start[0], &byte, 1) == 1)
            other(news[1]);
        _exit(0);
    }
    fact("other_pid", (uint64_t)child);
    await_tracer();
    MUST(write(start[1], &byte, 1) == 1);
    own(news[0]);
    MUST(waitpid(child, NULL, 0) == child);
}

static VISIBLE void be_hog(int fd)
{
    (void)fd;
    hog_the_cpu(200 * MS);
    sleep_ns((slowdown() - 1) * 150 * MS); /* while a slow tracer reads its mappings */
}

static VISIBLE void be_victim(int fd)
{
    (void)fd;
    compute(200 * MS);
}

static void hogged(uint64_t unused)
{
    (void)unused;
    pin_to(0);
    beside_another(be_hog, be_victim);
}

static VISIBLE void send_news(int fd)
{
    sleep_ns(WAIT_NS * slowdown());
    MUST(write(fd, "x", 1) == 1);
    sleep_ns(10 * WAIT_NS * slowdown()); /* while the tracer reads its mappings */
}

static VISIBLE void await_news(int fd)
{
    char byte;
    MUST(read(fd, &byte, 1) == 1);
}

static void woken(uint64_t unused)
{
    (void)unused;
    beside_another(send_news, await_news);
}

static VISIBLE void touch_pages(volatile char *pages, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        pages[i * PAGE_BYTES] = 1;
}

static char *map_pages(uint64_t count)
{
    char *pages =
        mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(pages != MAP_FAILED);
    madvise(pages, count * PAGE_BYTES, MADV_NOHUGEPAGE);
    return pages;
}

static void faults(uint64_t count)
{
    char *pages = map_pages(count);
    touch_pages(map_pages(1), 1);
    await_tracer();
    touch_pages(pages, count);
}

static void *serve_fault(void *fd)
{
    struct uffd_msg message;
    MUST(read(*(int *)fd, &message, sizeof(message)) == sizeof(message));
    sleep_ns(WAIT_NS);
    struct uffdio_zeropage page = {.range = {message.arg.pagefault.address, PAGE_BYTES}};
    MUST(ioctl(*(int *)fd, UFFDIO_ZEROPAGE, &page) == 0);
    return NULL;
}

static VISIBLE void slow_fault(uint64_t unused)
{
    (void)unused;
    char *page = map_pages(1);
    int fd = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    if (fd < 0) /* that flag needs Linux 5.11 */
        fd = (int)syscall(SYS_userfaultfd, 0);
    struct uffdio_register range = {.range = {(uintptr_t)page, PAGE_BYTES},
                                    .mode = UFFDIO_REGISTER_MODE_MISSING};
    MUST(ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    MUST(ioctl(fd, UFFDIO_REGISTER, &range) == 0);
    await_tracer();
    const pthread_t server = start_thread(serve_fault, &fd);
    touch_pages(page, 1);
    pthread_join(server, NULL);
}

static VISIBLE void hang(uint64_t unused)
{
    (void)unused;
    await_tracer();
    fact("hanging", 1);
    pause();
}

typedef void plugin_entry(uint64_t duration_ns);

/* Prints when it ran, and where. The library stays loaded until the next call. */
static VISIBLE plugin_entry *use_plugin(const char *name)
{
    static void *library;
    if (library)
        dlclose(library);
    char own[PATH_MAX] = "";
    char path[PATH_MAX];
    MUST(readlink("/proc/self/exe", own, sizeof(own) - 1) > 0);
    snprintf(path, sizeof(path), "%s/%s", dirname(own), name);
    MUST(library = dlopen(path, RTLD_NOW));
    plugin_entry *run = dlsym(library, "run_plugin");
    fact("address", (uintptr_t)run);
    fact("start_ns", now_ns());
    run(100 * MS);
    fact("end_ns", now_ns());
    return run;
}

static void plugins(uint64_t count)
{
    await_tracer();
    for (uint64_t i = 0; i < count; i++)
        use_plugin(i % 2 ? "plugin_second" : "plugin_first");
}

static VISIBLE void call_first_plugin(plugin_entry *run)
{
    run(MS / 10 * slowdown());
    __asm__ volatile("nop"); /* no tail call */
}

static VISIBLE void call_second_plugin(plugin_entry *run)
{
    run(MS / 10 * slowdown());
    __asm__ volatile("nop; nop");
}

/* Swaps plugins thousands of times a second. A stack's caller tells which one was loaded. */
static void plugin_churn(uint64_t count)
{
    char own[PATH_MAX] = "";
    MUST(readlink("/proc/self/exe", own, sizeof(own) - 1) > 0);
    MUST(chdir(dirname(own)) == 0);
    for (int round = 0; round < 2; round++, count = count < 6000 ? count : 6000) {
        await_tracer();
        for (uint64_t i = 0; i < count; i++) {
            void *library = dlopen(i % 2 ? "./plugin_second" : "./plugin_first", RTLD_NOW);
            MUST(library);
            (i % 2 ? call_second_plugin : call_first_plugin)(dlsym(library, "run_plugin"));
            dlclose(library);
        }
    }
}

/* Changes plugins behind more records than a stopped tracer's rings hold. */
static void plugins_in_a_flood(uint64_t count)
{
    pin_to(0);
    await_tracer();
    use_plugin("plugin_first");
    while (count--)
        name_thread("flood");
    plugin_entry *run = use_plugin("plugin_second");
    await_tracer();
    name_thread("calm");
    run(200 * MS * slowdown());
}

static VISIBLE void keep_secret(uint64_t unused)
{
    (void)unused;
    volatile uint64_t secret[64];
    uint64_t word;
    MUST(getrandom(&word, sizeof(word), 0) == sizeof(word));
    for (size_t i = 0; i < 64; i++)
        secret[i] = word;
    naps(1);
    fact("secret", secret[0]);
}

/* The same arithmetic again and again; prints how long each round of some milliseconds took. */
static VISIBLE void rounds(uint64_t count)
{
    await_tracer();
    for (uint64_t value = 1; count--;) {
        const uint64_t start_ns = now_ns();
        for (uint32_t i = 0; i < 4000000; i++) {
            value = value * 6364136223846793005U + 1;
            __asm__ volatile("" : "+r"(value));
        }
        fact("round_ns", now_ns() - start_ns);
    }
}

static PART_OF_CALLER uint64_t cpu_time_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000 * MS + (uint64_t)used.tv_nsec;
}

static PART_OF_CALLER void use_a_third(void)
{
    for (const uint64_t end_ns = cpu_time_ns() + MS / 5 * slowdown(); cpu_time_ns() < end_ns;)
        for (volatile uint32_t i = 0; i < 4000; i = i + 1) {
        }
}

static VISIBLE void first_third(void)
{
    use_a_third();
}

static VISIBLE void second_third(void)
{
    use_a_third();
}

static VISIBLE void last_third(void)
{
    use_a_third();
}

/* Every 2 ms exactly, three functions use the same CPU time. */
static void on_a_timer(uint64_t count)
{
    const uint64_t period_ns = 2 * MS * slowdown();
    await_tracer();
    while (count--) {
        const uint64_t due_ns = (now_ns() / period_ns + 1) * period_ns;
        const struct timespec due = {(time_t)(due_ns / (1000 * MS)), (long)(due_ns % (1000 * MS))};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        first_third();
        second_third();
        last_third();
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"naps", naps},
        {"spin", spin},
        {"hogged", hogged},
        {"woken", woken},
        {"faults", faults},
        {"slow-fault", slow_fault},
        {"hang", hang},
        {"plugins", plugins},
        {"plugins-in-a-flood", plugins_in_a_flood},
        {"plugin-churn", plugin_churn},
        {"secret", keep_secret},
        {"rounds", rounds},
        {"on-a-timer", on_a_timer},
        {0},
    };
    return run_scenario(scenarios, argc, argv);
}
