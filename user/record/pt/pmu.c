#include "record/pt/pmu.h"

#include "record/perf/proc.h"
#include "record/pt/source.h"

#include <cpuid.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define FLAG_MAX 1
#define PERIOD_MAX 15
#define DEFAULT_PERIOD 3
#define SHORTEST_PSB_PERIOD_BYTES (2 * KIB) /* each further value doubles it */
#define PSBS_PER_RING 8
#define DEFAULT_TERMS "cyc=1,cyc_thresh=1"
#define NORMAL_TERMS DEFAULT_TERMS ",mtc_period=0"
#define CPUID_1_ECX_HYPERVISOR (UINT32_C(1) << 31)

static const struct {
    const char *name;       /* in format/ */
    uint32_t max;           /* that the field holds */
    const char *capability; /* in caps/: whether it can be other than 0 */
    const char *values;     /* in caps/: which values it can have */
} term_table[PT_TERMS] = {
    [PT_TERM_PT] = {"pt", FLAG_MAX, NULL, NULL},
    [PT_TERM_BRANCH] = {"branch", FLAG_MAX, NULL, NULL},
    [PT_TERM_TSC] = {"tsc", FLAG_MAX, NULL, NULL},
    [PT_TERM_CYC] = {"cyc", FLAG_MAX, "psb_cyc", NULL},
    [PT_TERM_CYC_THRESH] = {"cyc_thresh", PERIOD_MAX, "psb_cyc", "cycle_thresholds"},
    [PT_TERM_MTC] = {"mtc", FLAG_MAX, "mtc", NULL},
    [PT_TERM_MTC_PERIOD] = {"mtc_period", PERIOD_MAX, "mtc", "mtc_periods"},
    [PT_TERM_PSB_PERIOD] = {"psb_period", PERIOD_MAX, "psb_cyc", "psb_periods"},
    [PT_TERM_NORETCOMP] = {"noretcomp", FLAG_MAX, NULL, NULL},
};

struct pt_config_settings {
    uint32_t values[PT_TERMS];
    bool given[PT_TERMS];
};

struct attribute {
    char text[64]; /* empty if there is no such file */
};

static struct attribute read_attribute(const char *directory, const char *group, const char *name)
{
    char path[PATH_MAX];
    struct attribute attribute;
    snprintf(path, sizeof(path), "%s/%s/%s", directory, group, name);
    proc_read_text(path, attribute.text, sizeof(attribute.text));
    return attribute;
}

static uint32_t read_capability(const char *directory, const char *name)
{
    return (uint32_t)strtoul(read_attribute(directory, "caps", name).text, NULL, 16);
}

static void read_term(const char *directory, enum pt_term term, struct pt_pmu *pmu)
{
    static const char prefix[] = "config:";
    const struct attribute format = read_attribute(directory, "format", term_table[term].name);
    const char *capability = term_table[term].capability;
    pmu->terms[term].allowed = 1;
    if (strncmp(format.text, prefix, strlen(prefix)) != 0 ||
        (capability && !read_capability(directory, capability)))
        return;
    pmu->terms[term].shift = (uint32_t)strtoul(format.text + strlen(prefix), NULL, 10) % 64;
    const char *values = term_table[term].values;
    pmu->terms[term].allowed = values ? read_capability(directory, values) : 0x3;
    /* The kernel lets 0 pass whatever the mask says, but for this one. */
    if (term != PT_TERM_MTC_PERIOD)
        pmu->terms[term].allowed |= 1;
}

static void read_cpu_model(struct pt_setup *setup)
{
    uint32_t eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    const uint32_t family = eax >> 8 & 0xf;
    setup->family = family == 0xf ? family + (eax >> 20 & 0xff) : family;
    setup->model = (eax >> 4 & 0xf) | (family >= 6 ? eax >> 12 & 0xf0 : 0);
    setup->stepping = eax & 0xf;
}

static const char *why_absent(void)
{
    uint32_t eax, ebx, ecx, edx;
    __cpuid(0, eax, ebx, ecx, edx);
    if (ebx != signature_INTEL_ebx)
        return "the CPU is not Intel's";
    __cpuid(1, eax, ebx, ecx, edx);
    if (ecx & CPUID_1_ECX_HYPERVISOR)
        return "this virtual machine does not expose it";
    return "the kernel shows no intel_pt device, which needs a Broadwell or later CPU";
}

int pt_pmu_read(const char *directory, struct pt_pmu *pmu, struct error *error)
{
    const struct attribute type = read_attribute(directory, ".", "type");
    if (!isdigit((unsigned char)type.text[0]))
        return error_set(error, ENODEV, "no Intel PT here: %s", why_absent());
    *pmu = (struct pt_pmu){.type = (uint32_t)strtoul(type.text, NULL, 10)};
    for (enum pt_term term = 0; term < PT_TERMS; term++)
        read_term(directory, term, pmu);

    struct pt_setup *setup = &pmu->setup;
    read_cpu_model(setup);
    setup->max_nonturbo_ratio =
        (uint32_t)strtoul(read_attribute(directory, ".", "max_nonturbo_ratio").text, NULL, 10);
    const struct attribute ratio = read_attribute(directory, ".", "tsc_art_ratio");
    char *end;
    setup->tsc_art_numerator = (uint32_t)strtoul(ratio.text, &end, 10);
    setup->tsc_art_denominator = *end == ':' ? (uint32_t)strtoul(end + 1, NULL, 10) : 0;
    return 0;
}

/* The KEY=N list that a name stands for; NULL if it is no name. */
static const char *preset_terms(const char *text)
{
    if (!text)
        return DEFAULT_TERMS;
    if (strcasecmp(text, "normal") == 0)
        return NORMAL_TERMS;
    if (strcasecmp(text, "high") == 0)
        return NORMAL_TERMS ",noretcomp=1";
    return strcasecmp(text, "low") == 0 ? "" : NULL;
}

static int parse_term(const char *text, size_t length, struct pt_config_settings *settings,
                      struct error *error)
{
    const size_t key_length = strcspn(text, "=,");
    for (enum pt_term term = PT_FIRST_TIMER_TERM; term < PT_TERMS; term++) {
        const char *name = term_table[term].name;
        if (strlen(name) != key_length || strncmp(text, name, key_length) != 0)
            continue;
        char *end = NULL;
        const bool numeric = key_length < length && isdigit((unsigned char)text[key_length + 1]);
        const uint64_t value = numeric ? strtoul(text + key_length + 1, &end, 10) : 0;
        if (end != text + length || value > term_table[term].max)
            return error_set(error, EINVAL,
                             "bad timer resolution '%.*s': write %s=N, with N from 0 to %u",
                             (int)length, text, name, term_table[term].max);
        settings->values[term] = (uint32_t)value;
        settings->given[term] = true;
        return 0;
    }
    return error_set(error, EINVAL,
                     "unknown timer resolution '%.*s': use low, normal, high, or KEY=N,... with "
                     "the keys cyc, cyc_thresh, mtc, mtc_period, psb_period and noretcomp",
                     (int)length, text);
}

static int parse_resolution(const char *text, struct pt_config_settings *settings,
                            struct error *error)
{
    const char *preset = preset_terms(text);
    if (preset && !*preset)
        return 0;
    for (const char *next = preset ? preset : text;; next++) {
        const size_t length = strcspn(next, ",");
        const int result = parse_term(next, length, settings, error);
        next += length;
        if (result || !*next)
            return result;
    }
}

int pt_timer_resolution_check(const char *text, struct error *error)
{
    struct pt_config_settings settings = {0};
    return parse_resolution(text, &settings, error);
}

static bool allows(const struct pt_pmu *pmu, enum pt_term term, uint32_t value)
{
    return pmu->terms[term].allowed >> value & 1;
}

/* The nearest at or below the usual one, else the lowest above it. */
static uint32_t default_period(const struct pt_pmu *pmu, enum pt_term term, uint32_t usual)
{
    for (uint32_t value = usual + 1; value-- > 0;)
        if (allows(pmu, term, value))
            return value;
    return pmu->terms[term].allowed ? (uint32_t)__builtin_ctz(pmu->terms[term].allowed) : 0;
}

/* What comes before a wrapped ring's first PSB cannot be decoded. */
static uint32_t usual_psb_period(uint64_t ring_bytes)
{
    uint32_t period = DEFAULT_PERIOD;
    while (period && SHORTEST_PSB_PERIOD_BYTES << period > ring_bytes / PSBS_PER_RING)
        period--;
    return period;
}

static struct pt_config_settings default_settings(const struct pt_pmu *pmu, uint64_t ring_bytes)
{
    struct pt_config_settings settings = {0};
    /* A kernel without these two traces branches anyway. */
    settings.values[PT_TERM_PT] = settings.values[PT_TERM_BRANCH] =
        allows(pmu, PT_TERM_PT, 1) && allows(pmu, PT_TERM_BRANCH, 1);
    settings.values[PT_TERM_TSC] = allows(pmu, PT_TERM_TSC, 1);
    settings.values[PT_TERM_MTC] =
        allows(pmu, PT_TERM_MTC, 1) && pmu->terms[PT_TERM_MTC_PERIOD].allowed;
    settings.values[PT_TERM_MTC_PERIOD] = default_period(pmu, PT_TERM_MTC_PERIOD, DEFAULT_PERIOD);
    settings.values[PT_TERM_PSB_PERIOD] =
        default_period(pmu, PT_TERM_PSB_PERIOD, usual_psb_period(ring_bytes));
    return settings;
}

/* PT_TERMS if the CPU accepts them all. */
static enum pt_term first_refused(const struct pt_pmu *pmu,
                                  const struct pt_config_settings *settings)
{
    enum pt_term term = 0;
    while (term < PT_TERMS && (!settings->given[term] || allows(pmu, term, settings->values[term])))
        term++;
    return term;
}

static int refuse(const struct pt_pmu *pmu, enum pt_term term, uint32_t value, struct error *error)
{
    char list[80] = "";
    size_t length = 0;
    for (uint32_t other = 0; other <= term_table[term].max; other++)
        if (allows(pmu, term, other))
            length += (size_t)snprintf(list + length, sizeof(list) - length, "%s%u",
                                       length ? ", " : "", other);
    return error_set(error, EINVAL,
                     "this CPU's Intel PT does not accept %s=%u (it accepts: %s); change "
                     "--timer-resolution",
                     term_table[term].name, value, length ? list : "no value");
}

int pt_pmu_config(const struct pt_pmu *pmu, const char *timer_resolution, uint64_t ring_bytes,
                  const struct notifier *notifier, uint64_t *config, struct error *error)
{
    struct pt_config_settings settings = default_settings(pmu, ring_bytes);
    const int result = parse_resolution(timer_resolution, &settings, error);
    if (result)
        return result;
    const enum pt_term refused = first_refused(pmu, &settings);
    if (refused != PT_TERMS) {
        if (!preset_terms(timer_resolution))
            return refuse(pmu, refused, settings.values[refused], error);
        notify(notifier, "this CPU's Intel PT does not accept %s=%u: using --timer-resolution low",
               term_table[refused].name, settings.values[refused]);
        settings = default_settings(pmu, ring_bytes);
    }
    if (!settings.values[PT_TERM_MTC])
        settings.values[PT_TERM_MTC_PERIOD] = 0;
    *config = 0;
    for (enum pt_term term = 0; term < PT_TERMS; term++)
        *config |= (uint64_t)settings.values[term] << pmu->terms[term].shift;
    return 0;
}
