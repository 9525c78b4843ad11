#include "record/code/tracker.h"

#include "record/code/process_files.h"
#include "tests/record/tracker_rig.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define ABSENT_PID 5000000 /* above the kernel's limit */
#define BASE 0x10000000

/* Tells of the workshop's `file` as mapped whole at `address`. */
static void report_mapping(const struct rig *rig, uint32_t pid, uint64_t time_ns, const char *file,
                           uint64_t address, uint64_t size_bytes)
{
    struct stat status;
    assert_int_equal(stat(file, &status), 0);
    char *path = workshop_path(file);
    code_tracker_map(rig->tracker, &(struct code_mapping){time_ns, pid, address, size_bytes, 0,
                                                          path, .inode = status.st_ino});
    free(path);
}

static const char *name_then(const struct rig *rig, uint32_t pid, uint64_t time_ns,
                             uint64_t address)
{
    const struct location location = code_tracker_locate(rig->tracker, pid, time_ns, address);
    return location.module ? rig_function(rig, location)->name : "(unmapped)";
}

static void *load_sample(void)
{
    workshop_run(BUILD_SAMPLE "-o lib.so && " BUILD_SAMPLE "-Dwork=imp -o other.so");
    void *library = dlopen("./lib.so", RTLD_NOW);
    assert_non_null(library);
    return library;
}

static void a_target_has_its_mappings_written_and_a_bystander_not(void **state)
{
    (void)state;
    struct rig *rig = rig_new();
    const uint64_t address = (uint64_t)load_sample;
    const struct location location = rig_locate(rig, getpid(), address);
    assert_int_equal(rig->capture.events.count, 0);
    code_tracker_follow(rig->tracker, (uint32_t)getpid());
    size_t matches = 0;
    vec_foreach(event, &rig->capture.events)
        matches += event->kind == EVENT_MAP && event->tid == (uint32_t)getpid() &&
                   event->map.module == location.module &&
                   address - event->map.address + event->map.offset == location.offset;
    assert_int_equal(matches, 1);
    /* Nothing was saved, as when the recorder is killed: the name comes from the local file. */
    assert_string_equal(rig_function(rig, location)->name, "load_sample");
    rig_free(rig);
}

static void only_used_names_are_saved_and_they_outlive_the_file(void **state)
{
    (void)state;
    void *library = load_sample();
    struct rig *rig = rig_new();
    const struct location used = rig_locate(rig, getpid(), (uint64_t)dlsym(library, "work") + 4);
    const struct location unused = {used.module, 0, objdump_offset("lib.so", "second_hidden")};
    dlclose(library);
    workshop_run("mv other.so lib.so");
    const size_t before_bytes = rig->capture.module_bytes;
    code_tracker_save(rig->tracker, false);
    assert_in_range(rig->capture.module_bytes - before_bytes, 1, 300);
    assert_string_equal(rig_function(rig, used)->name, "work");
    assert_non_null(strstr(rig_function(rig, used)->file, "sample.c"));
    assert_true(rig_function(rig, unused)->flags & FUNCTION_UNNAMED);
    rig_free(rig);
}

static void a_file_overwritten_in_place_lends_no_names(void **state)
{
    (void)state;
    void *library = load_sample();
    struct rig *rig = rig_new();
    const struct location used = rig_locate(rig, getpid(), (uint64_t)dlsym(library, "work"));
    dlclose(library);
    workshop_run("cat other.so > lib.so");
    code_tracker_save(rig->tracker, false);
    assert_true(rig_function(rig, used)->flags & FUNCTION_UNNAMED);
    rig_free(rig);
}

static void a_replaced_program_is_saved_with_its_code_after_it_exits(void **state)
{
    (void)state;
    workshop_run("echo 'int main() { write(1, \"\", 1); pause(); }' > waits.c && "
                 "gcc -w -static waits.c -o waits && cp waits kept && cp /bin/true other");
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    const pid_t child = fork();
    if (!child) {
        dup2(ready[1], STDOUT_FILENO);
        _exit(execl("./waits", "waits", NULL));
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &(char){0}, 1), 1);
    close(ready[0]);
    workshop_run("mv other waits");
    struct rig *rig = rig_new();
    code_tracker_follow(rig->tracker, (uint32_t)child);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    code_tracker_save(rig->tracker, true);

    assert_int_equal(rig->capture.events.count, 2);
    const struct location entry = {rig->capture.events.items[0].map.module, 0,
                                   objdump_offset("kept", "main")};
    assert_string_equal(rig_function(rig, entry)->name, "main");
    assert_string_equal(rig_function(rig, entry)->module, "waits");
    size_t size_bytes;
    assert_memory_equal(
        module_code(module_set_get(rig->capture.modules, entry.module), entry.offset, &size_bytes),
        "\x55\x48\x89\xe5", 4);
    rig_free(rig);
}

static void the_vdso_is_saved_with_names_and_code(void **state)
{
    (void)state;
    const void *function =
        dlsym(dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD), "__vdso_clock_gettime");
    assert_non_null(function);
    struct rig *rig = rig_new();
    code_tracker_follow_from_exec(rig->tracker, (uint32_t)getpid());
    Dl_info info;
    assert_true(dladdr(function, &info));
    code_tracker_map(rig->tracker, &(struct code_mapping){.pid = (uint32_t)getpid(),
                                                          .address = (uint64_t)info.dli_fbase,
                                                          .size_bytes = 8 * KIB,
                                                          .path = "[vdso]"});
    const struct location location = rig_locate(rig, getpid(), (uint64_t)function);
    code_tracker_save(rig->tracker, true);
    assert_string_equal(rig_function(rig, location)->name, "clock_gettime");
    size_t size_bytes;
    assert_memory_equal(module_code(module_set_get(rig->capture.modules, location.module),
                                    location.offset, &size_bytes),
                        function, 16);
    rig_free(rig);
}

static void an_unsaved_vdso_is_named_from_the_same_kernel(void **state)
{
    (void)state;
    const void *function =
        dlsym(dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD), "__vdso_getcpu");
    struct rig *rig = rig_new();
    assert_string_equal(name_then(rig, (uint32_t)getpid(), 0, (uint64_t)function), "getcpu");
    rig_free(rig);
}

static void late_stacks_meet_the_code_of_their_time(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE "-DFIRST=a -o a.so && " BUILD_SAMPLE "-DFIRST=b -o b.so");
    const uint64_t address = BASE + objdump_offset("a.so", "a");
    const uint32_t self = (uint32_t)getpid();
    struct rig *rig = rig_new();
    code_tracker_follow_from_exec(rig->tracker, self);
    code_tracker_follow_children(rig->tracker);
    report_mapping(rig, self, 100, "a.so", BASE, 0x2000);
    code_tracker_fork(rig->tracker, self, ABSENT_PID, 200);
    report_mapping(rig, ABSENT_PID, 300, "b.so", BASE, 0x2000); /* after a dlclose */
    code_tracker_exec(rig->tracker, ABSENT_PID, 400);
    report_mapping(rig, ABSENT_PID, 500, "a.so", BASE, 0x2000);
    code_tracker_exit(rig->tracker, ABSENT_PID, 600);
    code_tracker_fork(rig->tracker, ABSENT_PID + 1, ABSENT_PID, 700); /* the pid is used again */
    assert_string_equal(name_then(rig, ABSENT_PID, 250, address), "a");
    assert_string_equal(name_then(rig, ABSENT_PID, 350, address), "b");
    assert_string_equal(name_then(rig, ABSENT_PID, 650, address), "a");
    assert_string_equal(name_then(rig, ABSENT_PID, 750, address), "(unmapped)");
    assert_string_equal(name_then(rig, self, 350, address), "a");
    rig_free(rig);
}

/* Gives the address of the first function of both a.so and b.so. */
static uint64_t build_twins(void)
{
    workshop_run(BUILD_SAMPLE "-DFIRST=a -o a.so && " BUILD_SAMPLE "-DFIRST=b -o b.so");
    return BASE + objdump_offset("a.so", "a");
}

/* A bystander's mappings are known only from before its first stack. */
static void a_stack_behind_thousands_of_swaps_meets_its_own_library(void **state)
{
    (void)state;
    const uint64_t address = build_twins();
    const uint32_t self = (uint32_t)getpid();
    for (int is_target = 0; is_target < 2; is_target++) {
        struct rig *rig = rig_new();
        const uint64_t start_ns = clock_now_ns();
        if (is_target)
            code_tracker_follow_from_exec(rig->tracker, self);
        for (uint64_t i = 1; i <= 3000; i++)
            report_mapping(rig, self, start_ns + i * 2, i % 2 ? "a.so" : "b.so", BASE, 0x2000);
        assert_string_equal(name_then(rig, self, start_ns, address), "(unmapped)");
        for (uint64_t i = 1; i <= 3000; i++)
            assert_string_equal(name_then(rig, self, start_ns + i * 2 + 1, address),
                                i % 2 ? "a" : "b");
        rig_free(rig);
    }
}

static void a_stack_older_than_the_history_is_unknown(void **state)
{
    (void)state;
    const uint64_t address = build_twins();
    const uint32_t self = (uint32_t)getpid();
    struct rig *rig = rig_new();
    code_tracker_follow_from_exec(rig->tracker, self);
    for (uint64_t i = 1; i <= 10; i++)
        report_mapping(rig, self, i * NS_PER_S, i % 2 ? "a.so" : "b.so", BASE, 0x2000);
    assert_string_equal(name_then(rig, self, NS_PER_S + 1, address), "(unmapped)");
    assert_string_equal(name_then(rig, self, 9 * NS_PER_S + 1, address), "a");
    rig_free(rig);
}

static void a_loss_hides_what_may_have_changed_and_nothing_else(void **state)
{
    (void)state;
    const uint64_t address = build_twins();
    const uint32_t self = (uint32_t)getpid();
    struct rig *rig = rig_new();
    code_tracker_follow(rig->tracker, self);
    const uint64_t start_ns = clock_now_ns();
    report_mapping(rig, self, start_ns + 1, "b.so", BASE, 0x2000);
    report_mapping(rig, self, start_ns + 2, "a.so", BASE, 0x2000);
    code_tracker_lose(rig->tracker, start_ns + 10, start_ns + 20);
    report_mapping(rig, self, start_ns + 30, "a.so", BASE, 0x2000);
    assert_string_equal(name_then(rig, self, start_ns + 5, address), "a");
    assert_string_equal(name_then(rig, self, start_ns + 15, address), "(unmapped)");
    assert_string_equal(name_then(rig, self, start_ns + 25, address), "(unmapped)");
    assert_string_equal(name_then(rig, self, start_ns + 35, address), "a");
    assert_string_equal(name_then(rig, self, start_ns + 15, (uintptr_t)rig_free), "rig_free");
    rig_free(rig);
}

static void report_by_build_id(void *context, struct code_mapping *mapping)
{
    const struct rig *rig = context;
    struct elf_file *file = mapping_open_file(mapping, NULL);
    if (file && file->build_id.size_bytes) {
        mapping->build_id = file->build_id;
        mapping->inode = mapping->device_major = mapping->device_minor = 0;
    }
    elf_file_close(file);
    mapping->time_ns = 100;
    code_tracker_map(rig->tracker, mapping);
}

static void a_loss_spares_a_child_whose_parent_was_reported_by_build_id(void **state)
{
    (void)state;
    const uint32_t self = (uint32_t)getpid();
    int fds[2];
    assert_int_equal(pipe(fds), 0);
    const pid_t child = fork();
    if (child == 0)
        _exit(close(fds[1]) || read(fds[0], fds, 1));
    struct rig *rig = rig_new();
    code_tracker_follow_from_exec(rig->tracker, self);
    code_tracker_follow_children(rig->tracker);
    process_each_mapping(self, report_by_build_id, rig);
    code_tracker_lose(rig->tracker, 200, 300);
    code_tracker_fork(rig->tracker, self, (uint32_t)child, 400);
    assert_string_equal(name_then(rig, (uint32_t)child, 500, (uintptr_t)rig_free), "rig_free");
    assert_string_equal(name_then(rig, self, 250, (uintptr_t)rig_free), "rig_free");
    rig_free(rig);
    close(fds[0]);
    close(fds[1]);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

static void a_mapping_inside_another_leaves_both_of_its_ends(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE "-o a.so && cp a.so b.so");
    const uint32_t self = (uint32_t)getpid();
    struct rig *rig = rig_new();
    code_tracker_follow_from_exec(rig->tracker, self);
    report_mapping(rig, self, 100, "a.so", BASE, 0x3000);
    report_mapping(rig, self, 200, "b.so", BASE + 0x1000, 0x1000);
    static const struct location wanted[] = {{1, 0, 0xfff}, {2, 0, 0xfff}, {1, 0, 0x2fff}};
    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
        const struct location got =
            code_tracker_locate(rig->tracker, self, 300, BASE + i * 0x1000 + 0xfff);
        assert_int_equal(got.module, wanted[i].module);
        assert_int_equal(got.offset, wanted[i].offset);
    }
    rig_free(rig);
}

static void a_fifo_at_the_mapped_path_is_left_alone(void **state)
{
    (void)state;
    workshop_run("mkfifo lib.so");
    struct rig *rig = rig_new();
    code_tracker_follow_from_exec(rig->tracker, (uint32_t)getpid());
    report_mapping(rig, (uint32_t)getpid(), 100, "lib.so", BASE, 0x2000);
    code_tracker_save(rig->tracker, true);
    assert_string_equal(name_then(rig, (uint32_t)getpid(), 200, BASE + 0x10), "lib.so+0x10");
    rig_free(rig);
}

static void a_perf_map_written_late_names_generated_code(void **state)
{
    (void)state;
    void *page = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    struct rig *rig = rig_new();
    const struct location location = rig_locate(rig, getpid(), (uint64_t)page + 0x18);
    workshop_run("echo '%" PRIx64 " 20 JS:*main me@home.js:1' > /tmp/perf-%d.map",
                 (uint64_t)page + 0x10, getpid());
    code_tracker_save(rig->tracker, false);
    workshop_run("rm /tmp/perf-%d.map", getpid());
    assert_string_equal(rig_function(rig, location)->name, "JS:*main me@home.js:1");
    munmap(page, 4096);
    rig_free(rig);
}

static size_t open_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

#define STORM_PROGRAMS 600

/* Each child runs one of many programs. Gives the first child's location. */
static struct location storm(struct rig *rig, uint32_t first, uint32_t count, uint64_t address)
{
    struct location earliest = {0};
    for (uint32_t i = first; i < first + count; i++) {
        char *program = xasprintf("program%" PRIu32, i % STORM_PROGRAMS);
        const uint64_t time_ns = i * (NS_PER_MS / 10);
        code_tracker_fork(rig->tracker, (uint32_t)getpid(), ABSENT_PID + i, time_ns);
        code_tracker_exec(rig->tracker, ABSENT_PID + i, time_ns + 1);
        report_mapping(rig, ABSENT_PID + i, time_ns + 2, program, BASE, 0x2000);
        code_tracker_exit(rig->tracker, ABSENT_PID + i, time_ns + 4);
        if (i == first)
            earliest = code_tracker_locate(rig->tracker, ABSENT_PID + i, time_ns + 3, address);
        free(program);
    }
    return earliest;
}

/* What the tracker alone holds: the stand-in capture grows, as a real one does on disk. */
static size_t bytes_held_after_storm(uint32_t count, uint64_t address)
{
    const size_t descriptors = open_descriptors();
    struct rig *rig = rig_new();
    code_tracker_follow_from_exec(rig->tracker, (uint32_t)getpid());
    code_tracker_follow_children(rig->tracker);
    const struct location earliest = storm(rig, 0, count, address);
    assert_in_range(open_descriptors() - descriptors, 1, 300);
    workshop_run("mv program0 away");
    assert_string_equal(rig_function(rig, earliest)->name, "first_hidden");
    workshop_run("mv away program0");
    const size_t with_bytes = mallinfo2().uordblks;
    code_tracker_free(rig->tracker);
    rig->tracker = NULL;
    const size_t held_bytes = sub_or_zero(with_bytes, mallinfo2().uordblks);
    rig_free(rig);
    assert_int_equal(open_descriptors(), descriptors);
    return held_bytes;
}

static void a_fork_and_exec_storm_leaves_memory_and_descriptors_flat(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE "-o lib.so && tee $(seq -f program%%g 0 %d) < lib.so > copy",
                 STORM_PROGRAMS - 1);
    const uint64_t address = BASE + objdump_offset("lib.so", "first_hidden");
    const size_t short_bytes = bytes_held_after_storm(1000, address);
    assert_in_range(bytes_held_after_storm(10000, address), 0, short_bytes + short_bytes / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        workshop_test(a_target_has_its_mappings_written_and_a_bystander_not),
        workshop_test(only_used_names_are_saved_and_they_outlive_the_file),
        workshop_test(a_file_overwritten_in_place_lends_no_names),
        workshop_test(a_replaced_program_is_saved_with_its_code_after_it_exits),
        workshop_test(the_vdso_is_saved_with_names_and_code),
        workshop_test(an_unsaved_vdso_is_named_from_the_same_kernel),
        workshop_test(late_stacks_meet_the_code_of_their_time),
        workshop_test(a_stack_behind_thousands_of_swaps_meets_its_own_library),
        workshop_test(a_stack_older_than_the_history_is_unknown),
        workshop_test(a_loss_hides_what_may_have_changed_and_nothing_else),
        workshop_test(a_loss_spares_a_child_whose_parent_was_reported_by_build_id),
        workshop_test(a_mapping_inside_another_leaves_both_of_its_ends),
        workshop_test(a_fifo_at_the_mapped_path_is_left_alone),
        workshop_test(a_perf_map_written_late_names_generated_code),
        workshop_test(a_fork_and_exec_storm_leaves_memory_and_descriptors_flat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
