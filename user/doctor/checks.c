#include "doctor/checks.h"

#include "arch/x86_64/tsc.h"
#include "base/text.h"
#include "doctor/bpf_test.h"
#include "record/kernel/loader.h"
#include "record/perf/proc.h"
#include "record/pt/kernel_code.h"
#include "record/pt/pmu.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define USER_ONLY_PARANOIA 2
/* Locked for each CPU: the default PT ring, and the rings of records and samples. */
#define WANTED_LOCKED_BYTES (5 * MIB)

static bool check(const struct finding_sink *sink, const char *subject,
                  int (*test)(struct error *error), const char *if_so)
{
    struct error error;
    const bool passed = test(&error) == 0;
    sink->add(sink->context, subject, passed ? VERDICT_OK : VERDICT_NO,
              passed ? if_so : error.message);
    return passed;
}

static int64_t read_setting(const char *path)
{
    char text[32];
    return proc_read_text(path, text, sizeof(text)) ? strtoll(text, NULL, 10) : INT64_MIN;
}

static void check_perf_events(const struct finding_sink *sink)
{
    const int64_t paranoia = read_setting("/proc/sys/kernel/perf_event_paranoid");
    const char *subject = "perf events";
    if (paranoia == INT64_MIN)
        finding_say(sink, subject, VERDICT_NO,
                    "none; use a kernel built with CONFIG_PERF_EVENTS=y");
    else if (has_capability(CAP_SYS_ADMIN) ||
             (has_capability(CAP_PERFMON) && paranoia <= USER_ONLY_PARANOIA))
        finding_say(sink, subject, VERDICT_OK, "any process can be sampled");
    else if (paranoia <= USER_ONLY_PARANOIA)
        finding_say(sink, subject, VERDICT_OK, "your own processes can be sampled");
    else
        finding_say(sink, subject, VERDICT_NO,
                    "kernel.perf_event_paranoid is %" PRId64
                    "; run as root, or `sysctl kernel.perf_event_paranoid=%d`",
                    paranoia, USER_ONLY_PARANOIA);
}

static void check_clock(const struct finding_sink *sink, bool has_pt)
{
    char source[32];
    proc_read_text(CLOCK_SOURCE, source, sizeof(source));
    if (strcmp(source, "tsc") == 0)
        finding_say(sink, "clock", VERDICT_OK, "the kernel keeps time by the TSC");
    else if (strcmp(source, "kvm-clock") == 0 && (tsc_is_invariant() || !has_pt))
        finding_say(sink, "clock", VERDICT_OK, "kvm-clock, which reads the TSC");
    else
        finding_say(
            sink, "clock", VERDICT_NO,
            "the clock source is %s, so events cost more and Intel PT may drift from them; if the "
            "TSC is stable, `echo tsc > " CLOCK_SOURCE "`",
            *source ? source : "unknown");
}

static void check_locked_memory(const struct finding_sink *sink)
{
    const uint64_t cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    const int64_t per_cpu_kib = read_setting("/proc/sys/kernel/perf_event_mlock_kb");
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (has_capability(CAP_IPC_LOCK) || limit.rlim_cur == RLIM_INFINITY) {
        finding_say(sink, "locked memory", VERDICT_OK, "no limit");
        return;
    }
    const uint64_t allowed_bytes =
        limit.rlim_cur + (per_cpu_kib > 0 ? (uint64_t)per_cpu_kib * KIB * cpus : 0);
    if (allowed_bytes >= WANTED_LOCKED_BYTES * cpus)
        finding_say(sink, "locked memory", VERDICT_OK, "%s", text_size(allowed_bytes).text);
    else
        finding_say(sink, "locked memory", VERDICT_NO,
                    "only %s, so rings are smaller and hold less; run as root, or `sysctl "
                    "kernel.perf_event_mlock_kb=%" PRIu64 "`",
                    text_size(allowed_bytes).text, WANTED_LOCKED_BYTES / KIB);
}

static bool check_pt(const struct finding_sink *sink)
{
    struct pt_pmu pmu;
    struct error error;
    if (pt_pmu_read(PT_PMU_DIRECTORY, &pmu, &error)) {
        finding_say(
            sink, "Intel PT", VERDICT_NO,
            "%s. Calls come from samples; for exact ones use --probe, or an Intel machine that is "
            "not virtual",
            error.message);
        return false;
    }
    const bool has_cycles = pmu.terms[PT_TERM_CYC].allowed > 1;
    finding_say(sink, "Intel PT", VERDICT_OK, "on CPU family %u, model %u, stepping %u",
                pmu.setup.family, pmu.setup.model, pmu.setup.stepping);
    finding_say(sink, "PT timing", has_cycles ? VERDICT_OK : VERDICT_NO,
                "psb_cyc=%d cycle_thresholds=%x mtc=%d mtc_periods=%x psb_periods=%x%s", has_cycles,
                pmu.terms[PT_TERM_CYC_THRESH].allowed, pmu.terms[PT_TERM_MTC].allowed > 1,
                pmu.terms[PT_TERM_MTC_PERIOD].allowed, pmu.terms[PT_TERM_PSB_PERIOD].allowed,
                has_cycles ? "" : ": times are coarse; a Skylake or later CPU counts cycles");
    return true;
}

struct report_file {
    struct buffer text;
    const struct finding_sink *sink;
};

static void note_whole(void *context, const char *subject, enum verdict verdict, const char *text)
{
    struct report_file *report = context;
    buffer_printf(&report->text, "%s: %s: %s\n", subject, verdict_word(verdict), text);
    report->sink->add(report->sink->context, subject, verdict, text);
}

/* A message of the recorder's may hold a path or an id, so the bundle gets only its verdict. */
static void note_verdict(void *context, const char *subject, enum verdict verdict, const char *text)
{
    struct report_file *report = context;
    buffer_printf(&report->text, "%s: %s\n", subject, verdict_word(verdict));
    report->sink->add(report->sink->context, subject, verdict, text);
}

void checks_run(const char *version, enum pt_decoder decoder, struct bundle *bundle,
                const struct finding_sink *sink)
{
    struct utsname machine = {0};
    uname(&machine);
    finding_say(sink, "kernel", VERDICT_OK, "%s", machine.release);
    struct report_file report = {.sink = sink};
    /* After its numbers, a kernel's release may name a company or a host. */
    buffer_printf(&report.text, "hybridtrace: %s\nkernel: %.*s\nCPUs: %ld\n", version,
                  (int)strspn(machine.release, "0123456789.-"), machine.release,
                  sysconf(_SC_NPROCESSORS_ONLN));
    const struct finding_sink public = {note_whole, &report}, private = {note_verdict, &report};

    bool kernel = check(&private, "BTF", bpf_check_btf, "the kernel describes its types");
    kernel &= check(&private, "privileges", bpf_check_privileges, "enough for --kernel");
    check_perf_events(&private);
    check_locked_memory(&private);
    const bool pt = check_pt(&public);
    check_clock(&private, pt);
    check(&private, "kcore", kernel_code_check, "--scope kernel can read the kernel's code");
    kernel = kernel && bpf_test_run(&private) == VERDICT_OK;
    if (pt)
        pt_test_run(&(struct pt_test){bundle, decoder, &private, &public}, kernel);
    *bundle_add(bundle, REPORT_FILE, "") = report.text;
}
