#include "tests/support/unit.h"

#include "record/pt/pmu.h"
#include "record/pt/source.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Bits of IA32_RTIT_CTL, from Intel's manual. */
#define PT_BRANCH_TSC 0x2401
#define CYC 0x2
#define MTC 0x200
#define NORETCOMP 0x800
#define MTC_PERIOD(n) ((n) << 14)
#define CYC_THRESH(n) ((n) << 19)
#define PSB_PERIOD(n) ((n) << 24)

struct fixture {
    char directory[32];
    struct notifier notifier;
    char remark[256];
    struct error error;
};

static void put(const struct fixture *f, const char *name, const char *text)
{
    char *path = xasprintf("%s/%s", f->directory, name);
    if (text) {
        FILE *file = fopen(path, "w");
        assert_non_null(file);
        fprintf(file, "%s\n", text);
        fclose(file);
    } else {
        assert_int_equal(mkdir(path, 0700), 0);
    }
    free(path);
}

static void keep_remark(void *context, const char *message)
{
    struct fixture *f = context;
    snprintf(f->remark, sizeof(f->remark), "%s", message);
}

static int make_skylake(void **state)
{
    static const char *const files[][2] = {
        {"type", "10"},
        {"max_nonturbo_ratio", "24"},
        {"tsc_art_ratio", "200:2"},
        {"format", NULL},
        {"format/pt", "config:0"},
        {"format/cyc", "config:1"},
        {"format/mtc", "config:9"},
        {"format/tsc", "config:10"},
        {"format/noretcomp", "config:11"},
        {"format/branch", "config:13"},
        {"format/mtc_period", "config:14-17"},
        {"format/cyc_thresh", "config:19-22"},
        {"format/psb_period", "config:24-27"},
        {"caps", NULL},
        {"caps/psb_cyc", "1"},
        {"caps/mtc", "1"},
        {"caps/mtc_periods", "249"},
        {"caps/cycle_thresholds", "3fff"},
        {"caps/psb_periods", "3f"},
    };
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    *f = (struct fixture){.directory = "/tmp/pt_pmu.XXXXXX", .notifier = {keep_remark, f}};
    assert_non_null(mkdtemp(f->directory));
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        put(f, files[i][0], files[i][1]);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    const int result = nftw(f->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(f);
    return result;
}

/* The config, or a negative errno. */
static int64_t configure_ring(struct fixture *f, const char *resolution, uint64_t ring_bytes)
{
    struct pt_pmu pmu;
    uint64_t config = 0;
    f->remark[0] = '\0';
    assert_int_equal(pt_pmu_read(f->directory, &pmu, &f->error), 0);
    const int result =
        pt_pmu_config(&pmu, resolution, ring_bytes, &f->notifier, &config, &f->error);
    return result ? result : (int64_t)config;
}

static int64_t configure(struct fixture *f, const char *resolution)
{
    return configure_ring(f, resolution, 4 * MIB);
}

static void reads_the_type_and_clock_ratios(void **state)
{
    struct fixture *f = *state;
    struct pt_pmu pmu;
    assert_int_equal(pt_pmu_read(f->directory, &pmu, &f->error), 0);
    assert_int_equal(pmu.type, 10);
    assert_int_equal(pmu.setup.max_nonturbo_ratio, 24);
    assert_int_equal(pmu.setup.tsc_art_numerator, 200);
    assert_int_equal(pmu.setup.tsc_art_denominator, 2);
}

static void the_cpu_model_is_the_one_in_cpuinfo(void **state)
{
    struct fixture *f = *state;
    struct pt_pmu pmu;
    assert_int_equal(pt_pmu_read(f->directory, &pmu, &f->error), 0);
    char text[512] = "";
    FILE *file = fopen("/proc/cpuinfo", "r");
    assert_non_null(file);
    assert_true(fread(text, 1, sizeof(text) - 1, file) > 0);
    fclose(file);
    char expected[64];
    snprintf(expected, sizeof(expected), "cpu family\t: %u\nmodel\t\t: %u\n", pmu.setup.family,
             pmu.setup.model);
    assert_non_null(strstr(text, expected));
}

static void a_missing_pmu_is_one_line(void **state)
{
    struct fixture *f = *state;
    struct pt_pmu pmu;
    assert_int_equal(pt_pmu_read("/nonexistent", &pmu, &f->error), -ENODEV);
    assert_non_null(strstr(f->error.message, "no Intel PT"));
    assert_null(strchr(f->error.message, '\n'));
}

static void the_named_resolutions_set_their_bits(void **state)
{
    struct fixture *f = *state;
    const int64_t normal = PT_BRANCH_TSC | MTC | CYC | CYC_THRESH(1) | PSB_PERIOD(3);
    assert_int_equal(configure(f, "low"), PT_BRANCH_TSC | MTC | MTC_PERIOD(3) | PSB_PERIOD(3));
    assert_int_equal(configure(f, NULL), normal | MTC_PERIOD(3));
    assert_int_equal(configure(f, "normal"), normal);
    assert_int_equal(configure(f, "high"), normal | NORETCOMP);
    assert_string_equal(f->remark, "");
}

static void keys_change_the_low_resolution(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(configure(f, "mtc_period=9,psb_period=0"),
                     PT_BRANCH_TSC | MTC | MTC_PERIOD(9));
    assert_int_equal(configure(f, "mtc=0"), PT_BRANCH_TSC | PSB_PERIOD(3));
}

static void a_small_ring_holds_eight_psbs(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(configure_ring(f, "mtc=0", 128 * KIB), PT_BRANCH_TSC | PSB_PERIOD(3));
    assert_int_equal(configure_ring(f, "mtc=0", 64 * KIB), PT_BRANCH_TSC | PSB_PERIOD(2));
    assert_int_equal(configure_ring(f, "mtc=0", 16 * KIB), PT_BRANCH_TSC);
    assert_int_equal(configure_ring(f, "mtc=0", 4 * KIB), PT_BRANCH_TSC);
    assert_int_equal(configure_ring(f, "mtc=0,psb_period=5", 4 * KIB),
                     PT_BRANCH_TSC | PSB_PERIOD(5));
}

static void a_value_that_the_cpu_lacks_is_refused_with_those_it_has(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(configure(f, "mtc_period=4"), -EINVAL);
    assert_non_null(strstr(f->error.message, "mtc_period=4 (it accepts: 0, 3, 6, 9)"));
}

static void broadwell_falls_back_to_low_with_a_remark(void **state)
{
    struct fixture *f = *state;
    put(f, "caps/psb_cyc", "0");
    put(f, "caps/mtc", "0");
    assert_int_equal(configure(f, "high"), PT_BRANCH_TSC);
    assert_non_null(strstr(f->remark, "--timer-resolution low"));
    assert_int_equal(configure(f, "cyc=1"), -EINVAL);
}

static void mtc_period_zero_needs_its_bit_in_the_mask(void **state)
{
    struct fixture *f = *state;
    put(f, "caps/mtc_periods", "240");
    put(f, "caps/psb_periods", "6");
    assert_int_equal(configure(f, "normal"), PT_BRANCH_TSC | MTC | MTC_PERIOD(6) | PSB_PERIOD(2));
    assert_non_null(strstr(f->remark, "mtc_period=0"));
    assert_int_equal(configure(f, "psb_period=0"), PT_BRANCH_TSC | MTC | MTC_PERIOD(6));
}

static void syntax_is_checked_without_a_pmu(void **state)
{
    struct fixture *f = *state;
    const char *const bad[] = {"",       "fast",   "cyc",       "cyc=",  "cyc=2",         "cyc=-1",
                               "cyc=1,", "cyc=1x", "low,cyc=1", "tsc=0", "psb_period=16", "=1"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(pt_timer_resolution_check(bad[i], &f->error), -EINVAL);
    assert_int_equal(pt_timer_resolution_check("cyc=1,cyc_thresh=15", &f->error), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_skylake, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reads_the_type_and_clock_ratios),
        TEST(the_cpu_model_is_the_one_in_cpuinfo),
        TEST(a_missing_pmu_is_one_line),
        TEST(the_named_resolutions_set_their_bits),
        TEST(keys_change_the_low_resolution),
        TEST(a_small_ring_holds_eight_psbs),
        TEST(a_value_that_the_cpu_lacks_is_refused_with_those_it_has),
        TEST(broadwell_falls_back_to_low_with_a_remark),
        TEST(mtc_period_zero_needs_its_bit_in_the_mask),
        TEST(syntax_is_checked_without_a_pmu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
