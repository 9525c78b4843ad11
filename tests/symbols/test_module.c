#include "symbols/module.h"

#include "symbols/export.h"
#include "tests/support/binaries.h"
#include "tests/support/unit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define NO_ID ((struct build_id){0})

struct opened {
    struct function_table *functions;
    struct module_set *set;
    struct module *module;
};

static struct opened open_empty(const char *symfs)
{
    struct opened opened = {.functions = function_table_new()};
    opened.set = module_set_new(opened.functions, &(struct module_set_options){.symfs = symfs});
    return opened;
}

static struct opened open_module(const char *name, struct build_id id, const char *symfs)
{
    struct opened opened = open_empty(symfs);
    char *path = workshop_path(name);
    const struct module_identity identity = {.path = path, .build_id = id};
    opened.module = module_set_get(opened.set, module_set_add(opened.set, &identity));
    free(path);
    return opened;
}

static void close_module(struct opened *opened)
{
    module_set_free(opened->set);
    function_table_free(opened->functions);
}

static const struct function *function_at(const struct opened *opened, uint64_t offset)
{
    return module_function_at(opened->module, offset).function;
}

/* A NULL name stands for none. */
static void expect_name(const char *file, struct build_id id, const char *symfs, uint64_t offset,
                        const char *name)
{
    struct opened opened = open_module(file, id, symfs);
    const struct function *function = function_at(&opened, offset);
    assert_int_equal(!!(function->flags & FUNCTION_UNNAMED), !name);
    if (name)
        assert_string_equal(function->name, name);
    close_module(&opened);
}

static void expect_label(const char *file, const char *label, const char *name)
{
    expect_name(file, NO_ID, NULL, objdump_offset(file, label) + 2, name);
}

static void functions_and_stubs_are_named_however_they_are_linked(void **state)
{
    (void)state;
    static const char *const ways[] = {"-fPIC -shared",
                                       "-fPIE -pie",
                                       "-fno-PIE -no-pie",
                                       "-fuse-ld=gold",
                                       "-fcf-protection -Wl,-z,ibtplt,-z,now",
                                       "-m32 -fPIC -shared -nostdlib"};
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        workshop_run("gcc -O2 %s $FIXTURES/sample.c -o sample", ways[i]);
        expect_label("sample", "first_hidden", "first_hidden");
        expect_label("sample", "bare_label", "bare_label");
        expect_label("sample", "puts@plt", "puts@plt");
        expect_label("sample", "getpid@plt", "getpid@plt");
    }
}

static void a_cold_part_belongs_to_the_best_alias_of_its_function(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE "-o lib.so");
    struct opened opened = open_module("lib.so", NO_ID, NULL);
    const uint64_t cold_offset = objdump_offset("lib.so", "__internal_work.cold");
    const uint64_t hot_offset = objdump_offset("lib.so", "__internal_work");
    const struct function_range cold = module_function_at(opened.module, cold_offset + 1);
    const struct function_range hot = module_function_at(opened.module, hot_offset + 1);
    assert_string_equal(hot.function->name, "work");
    assert_string_equal(hot.function->module, "lib.so");
    assert_ptr_equal(cold.function, hot.function);
    assert_true(cold.is_cold_part && !hot.is_cold_part);
    assert_int_equal(hot.start_offset, hot_offset);
    char *line = workshop_output("grep -n 'KEPT int __internal_work' $FIXTURES/sample.c");
    assert_int_equal(hot.function->line, strtoul(line, NULL, 10));
    free(line);
    close_module(&opened);
}

static void libc_functions_have_their_usual_names(void **state)
{
    (void)state;
    workshop_run("ln -s $(gcc -print-file-name=libc.so.6) libc");
    struct opened opened = open_module("libc", NO_ID, NULL);
    static const char *const names[] = {"read",  "open",   "malloc", "free",
                                        "raise", "fflush", "poll",   "pthread_mutex_lock"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        char *address = workshop_output("nm -D libc | grep ' %s@@'", names[i]);
        assert_string_equal(function_at(&opened, strtoull(address, NULL, 16))->name, names[i]);
        free(address);
    }
    close_module(&opened);
}

static void stripped_functions_are_neither_merged_nor_split(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE "-o full.so && strip full.so -o lib.so");
    struct opened full = open_module("full.so", NO_ID, NULL);
    struct opened opened = open_module("lib.so", NO_ID, NULL);
    static const char *const labels[] = {"first_hidden", "second_hidden"};
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
        const uint64_t start = objdump_offset("full.so", labels[i]);
        char *name = xasprintf("lib.so+0x%" PRIx64, start);
        const uint64_t end = module_function_at(full.module, start).end_offset;
        for (uint64_t offset = start; offset < end; offset++)
            assert_string_equal(function_at(&opened, offset)->name, name);
        assert_int_equal(module_function_at(opened.module, start).end_offset, end);
        free(name);
    }
    assert_true(
        module_function_at(opened.module, objdump_offset("full.so", "bare_label")).is_unbounded);
    assert_string_equal(function_at(&opened, objdump_offset("full.so", "__internal_work"))->name,
                        "work");
    close_module(&opened);
    close_module(&full);
}

static void gnu_debugdata_adds_to_the_dynamic_symbols(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE
                 "-o full.so && objcopy --only-keep-debug full.so mini && "
                 "objcopy -S -K first_hidden mini && xz mini && strip full.so -o s.so && "
                 "objcopy --add-section .gnu_debugdata=mini.xz s.so lib.so && "
                 "truncate -s -20 mini.xz && "
                 "objcopy --add-section .gnu_debugdata=mini.xz s.so cut.so");
    const uint64_t hidden = objdump_offset("full.so", "first_hidden");
    expect_name("lib.so", NO_ID, NULL, hidden, "first_hidden");
    expect_name("lib.so", NO_ID, NULL, objdump_offset("full.so", "__internal_work"), "work");
    expect_name("cut.so", NO_ID, NULL, hidden, NULL);
}

static void a_library_without_section_headers_has_its_exports_and_ranges(void **state)
{
    (void)state;
    static const char *const styles[] = {"gnu", "sysv"};
    for (size_t i = 0; i < ARRAY_SIZE(styles); i++) {
        /* Clears e_shoff, then e_shnum and e_shstrndx. */
        workshop_run(BUILD_SAMPLE "-Wl,--hash-style=%s -o full.so && strip full.so -o lib.so && "
                                  "for at in 40 44 60; do dd if=/dev/zero of=lib.so bs=1 count=4 "
                                  "seek=$at conv=notrunc status=none; done",
                     styles[i]);
        expect_name("lib.so", NO_ID, NULL, objdump_offset("full.so", "__internal_work"), "work");
        struct opened opened = open_module("lib.so", NO_ID, NULL);
        const uint64_t start = objdump_offset("full.so", "first_hidden");
        assert_int_equal(module_function_at(opened.module, start + 2).start_offset, start);
        close_module(&opened);
    }
}

static void a_symbol_without_a_size_ends_with_its_code(void **state)
{
    (void)state;
    workshop_run("echo '.globl fill; .type fill, @function; fill: jz 1f; ret; 1: nop; ret; "
                 "hidden: nop; ret' | gcc -shared -nostdlib -x assembler - -o full.so && "
                 "strip full.so -o lib.so");
    const uint64_t end = objdump_offset("full.so", "hidden");
    expect_name("lib.so", NO_ID, NULL, end - 1, "fill");
    expect_name("lib.so", NO_ID, NULL, end, NULL);
}

static void every_kind_of_dwarf_gives_file_and_line(void **state)
{
    (void)state;
    static const char *const ways[] = {"gcc -gdwarf-4", "gcc -gdwarf-5", "gcc -g -gz", "clang -g",
                                       "gcc -g -gsplit-dwarf"};
    char *text = workshop_output("grep -n 'KEPT int second_hidden' $FIXTURES/sample.c");
    const uint64_t line = strtoul(text, NULL, 10);
    free(text);
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        workshop_run("%s -O2 $FIXTURES/sample.c -o sample", ways[i]);
        struct opened opened = open_module("sample", NO_ID, NULL);
        const struct function *function =
            function_at(&opened, objdump_offset("sample", "second_hidden"));
        assert_non_null(function->file);
        assert_non_null(strstr(function->file, "fixtures/sample.c"));
        /* Without the function's own entry, the line is that of its brace. */
        assert_int_equal(function->line, line + (strstr(ways[i], "split") != NULL));
        close_module(&opened);
    }
}

static void damaged_dwarf_costs_only_the_lines(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE "-o good.so && seq 500 > rubbish");
    static const char *const sections[] = {"info", "abbrev", "line", "rnglists"};
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        workshop_run("objcopy --update-section .debug_%s=rubbish good.so lib.so", sections[i]);
        expect_name("lib.so", NO_ID, NULL, objdump_offset("good.so", "first_hidden"),
                    "first_hidden");
    }
}

static void a_file_damaged_anywhere_never_gives_a_wrong_range(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE "-gz -Wl,-z,noseparate-code -o lib.so");
    const uint64_t offset = objdump_offset("lib.so", "second_hidden");
    const int fd = open("lib.so", O_RDWR);
    uint8_t byte;
    for (off_t at = 0; pread(fd, &byte, 1, at) == 1; at += 3) {
        assert_int_equal(pwrite(fd, &(uint8_t){byte ^ 0xa5}, 1, at), 1);
        struct opened opened = open_module("lib.so", NO_ID, NULL);
        const struct function_range range = module_function_at(opened.module, offset);
        assert_in_range(offset, range.start_offset, range.end_offset - 1);
        close_module(&opened);
        assert_int_equal(pwrite(fd, &byte, 1, at), 1);
    }
    close(fd);
}

/* Leaves lib.so stripped, its symbols in kept.debug and another build's in other.debug. */
static uint64_t build_with_debug_file(const char *flags)
{
    workshop_run(BUILD_SAMPLE "%s -o full.so && objcopy --only-keep-debug full.so lib.debug && "
                              "objcopy -S --add-gnu-debuglink=lib.debug full.so lib.so && "
                              "mv lib.debug kept.debug && " BUILD_SAMPLE
                              "%s -DFIRST=impostor -o other.debug",
                 flags, flags);
    return objdump_offset("full.so", "first_hidden");
}

static void a_debug_link_is_followed_to_the_same_build_only(void **state)
{
    (void)state;
    static const char *const ways[] = {"", "-Wl,--build-id=none"};
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        const uint64_t offset = build_with_debug_file(ways[i]);
        workshop_run("cp other.debug lib.debug");
        expect_name("lib.so", NO_ID, NULL, offset, NULL);
        workshop_run("rm lib.debug && mkfifo lib.debug && mkdir .debug && "
                     "cp kept.debug .debug/lib.debug");
        expect_name("lib.so", NO_ID, NULL, offset, "first_hidden");
        workshop_run("rm -r lib.debug .debug");
    }
}

static void files_are_found_by_build_id(void **state)
{
    (void)state;
    const uint64_t offset = build_with_debug_file("-Wl,--build-id=0xabcdef0123456789");
    const struct build_id id = readelf_build_id("lib.so");
    workshop_run("mkdir -p root$PWD root/usr/lib/debug/.build-id/ab && mv lib.so root$PWD && "
                 "cp kept.debug root/usr/lib/debug/.build-id/ab/cdef0123456789.debug");
    expect_name("lib.so", id, NULL, offset, NULL);
    expect_name("lib.so", id, "root", offset, "first_hidden");
    workshop_run("mkdir -p .debug/.build-id/ab/cdef0123456789 && "
                 "cp full.so .debug/.build-id/ab/cdef0123456789/elf");
    expect_name("lib.so", id, NULL, offset, "first_hidden");
}

static void debuginfod_is_asked_only_when_configured(void **state)
{
    (void)state;
    const uint64_t offset = build_with_debug_file("-Wl,--build-id=0xabcdef0123456789");
    workshop_run("mkdir -p server/buildid/abcdef0123456789 && "
                 "cp kept.debug server/buildid/abcdef0123456789/debuginfo");
    expect_name("lib.so", NO_ID, NULL, offset, NULL);
    char *folder = workshop_path("server");
    char *url = xasprintf("file://%s", folder);
    setenv("DEBUGINFOD_URLS", url, 1);
    setenv("DEBUGINFOD_CACHE_PATH", "cache", 1);
    expect_name("lib.so", NO_ID, NULL, offset, "first_hidden");
    free(url);
    free(folder);
}

static void another_build_at_the_same_path_is_not_used(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE "-o old.so && " BUILD_SAMPLE "-DFIRST=impostor -o lib.so");
    struct opened opened = open_module("lib.so", readelf_build_id("old.so"), NULL);
    const uint64_t offset = objdump_offset("old.so", "first_hidden");
    size_t size_bytes;
    assert_true(function_at(&opened, offset)->flags & FUNCTION_UNNAMED);
    assert_null(module_code(opened.module, offset, &size_bytes));
    assert_true(module_is_missing(opened.module));
    close_module(&opened);
}

static void import_whole(void *set, const void *bytes, size_t size_bytes)
{
    struct error error;
    assert_int_equal(module_set_import(set, bytes, size_bytes, &error), 0);
}

static void export_all(struct module *module, const struct module_sink *sink)
{
    module_export_identity(module, sink);
    module_export_names(module, NULL, true, sink);
    module_export_code(module, sink);
}

static void an_export_stands_without_the_file(void **state)
{
    (void)state;
    /* Enough names and code for several records of each. */
    workshop_run("seq 30000 | sed 's/.*/a_function_with_quite_a_long_name_&: .fill 80,1,&%%200/' "
                 "> many.s && " BUILD_SAMPLE "-Wa,--noexecstack many.s -o lib.so");
    struct opened source = open_module("lib.so", readelf_build_id("lib.so"), NULL);
    struct opened copy = open_empty(NULL);
    export_all(source.module, &(struct module_sink){import_whole, copy.set});
    workshop_run("rm lib.so");
    copy.module = module_set_get(copy.set, 1);
    size_t code_bytes, copied_bytes;
    const uint8_t *code = module_code(source.module, 0x1000, &code_bytes);
    const uint8_t *copied = module_code(copy.module, 0x1000, &copied_bytes);
    assert_true(code_bytes > 2 * MIB);
    assert_int_equal(copied_bytes, code_bytes);
    assert_memory_equal(copied, code, code_bytes);
    for (uint64_t offset = 0x1000; offset < 0x1000 + code_bytes;) {
        const struct function_range wanted = module_function_at(source.module, offset);
        const struct function_range got = module_function_at(copy.module, offset);
        assert_string_equal(got.function->name, wanted.function->name);
        assert_int_equal(got.function->flags, wanted.function->flags);
        assert_int_equal(got.function->line, wanted.function->line);
        assert_int_equal(got.is_cold_part, wanted.is_cold_part);
        assert_int_equal(got.end_offset, wanted.end_offset);
        offset = got.end_offset;
    }
    close_module(&copy);
    close_module(&source);
}

static void import_damaged(void *set, const void *bytes, size_t size_bytes)
{
    uint8_t *copy = xmalloc(size_bytes);
    for (size_t i = 0; i < size_bytes; i++) {
        struct error error = {{0}};
        memcpy(copy, bytes, size_bytes);
        copy[i] ^= 0xff;
        if (module_set_import(set, bytes, i, &error) < 0 ||
            module_set_import(set, copy, size_bytes, &error) < 0)
            assert_non_null(strstr(error.message, "damaged"));
    }
    free(copy);
}

static void damaged_records_never_give_a_wrong_range(void **state)
{
    (void)state;
    workshop_run(BUILD_SAMPLE "-o lib.so");
    struct opened source = open_module("lib.so", NO_ID, NULL);
    struct opened copy = open_empty(NULL);
    module_export_identity(source.module, &(struct module_sink){import_whole, copy.set});
    export_all(source.module, &(struct module_sink){import_damaged, copy.set});
    for (uint64_t offset = 0; offset < 0x2000; offset++) {
        const struct function_range range = module_function_at(module_set_get(copy.set, 1), offset);
        assert_in_range(offset, range.start_offset, range.end_offset - 1);
    }
    struct error error;
    assert_true(module_set_import(copy.set, "", 0, &error) < 0);
    close_module(&copy);
    close_module(&source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        workshop_test(functions_and_stubs_are_named_however_they_are_linked),
        workshop_test(a_cold_part_belongs_to_the_best_alias_of_its_function),
        workshop_test(libc_functions_have_their_usual_names),
        workshop_test(stripped_functions_are_neither_merged_nor_split),
        workshop_test(gnu_debugdata_adds_to_the_dynamic_symbols),
        workshop_test(a_library_without_section_headers_has_its_exports_and_ranges),
        workshop_test(a_symbol_without_a_size_ends_with_its_code),
        workshop_test(every_kind_of_dwarf_gives_file_and_line),
        workshop_test(damaged_dwarf_costs_only_the_lines),
        workshop_test(a_file_damaged_anywhere_never_gives_a_wrong_range),
        workshop_test(a_debug_link_is_followed_to_the_same_build_only),
        workshop_test(files_are_found_by_build_id),
        workshop_test(debuginfod_is_asked_only_when_configured),
        workshop_test(another_build_at_the_same_path_is_not_used),
        workshop_test(an_export_stands_without_the_file),
        workshop_test(damaged_records_never_give_a_wrong_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
