#include "output/json/stalls.h"

#include "analysis/occupancy.h"
#include "output/json/parts.h"

static void put_priority(struct json *json, bool is_known, int16_t priority)
{
    if (is_known && priority >= REAL_TIME_PRIORITIES)
        json_int(json, "nice", priority - NICE_0_PRIORITY);
    else
        json_null(json, "nice");
    json_uint_if(json, "rt_priority", is_known && priority >= 0 && priority < REAL_TIME_PRIORITIES,
                 (uint64_t)(REAL_TIME_PRIORITIES - 1 - priority));
}

static void put_culprit(struct json *json, const struct culprit *culprit, uint64_t share_ns)
{
    json_thread(json, "thread", culprit->thread);
    json_uint(json, "share_ns", share_ns);
    json_string(json, "policy",
                culprit->had_cpu ? policy_name(culprit->policy, culprit->priority) : NULL);
    put_priority(json, culprit->had_cpu, culprit->priority);
    json_place(json, culprit->stack);
}

static void put_parties(struct json *json, const struct explanation *explanation)
{
    json_open_array(json, "chain");
    vec_foreach(link, &explanation->chain) {
        json_open_object(json, NULL);
        json_thread(json, "thread", link->delay->thread);
        json_string(json, "cause", cause_name(link->delay->cause));
        json_uint(json, "stalled_ns", link->stalled_ns);
        json_place(json, link->stack);
        json_close_object(json);
    }
    json_close_array(json);
    json_open_array(json, "culprits");
    vec_foreach(culprit, &explanation->blame.culprits) {
        json_open_object(json, NULL);
        put_culprit(json, culprit, culprit->share_ns);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_scheduling(struct json *json, const struct evidence *evidence)
{
    const struct throttle *throttle = evidence->throttle;
    json_cpu(json, "cpu", evidence->cpu);
    put_priority(json, evidence->was_runnable, evidence->priority);
    json_string(json, "affinity", evidence->affinity);
    json_cpu(json, "idle_cpu", evidence->idle_cpu);
    json_uint_if(json, "throttled_ns", throttle, evidence->throttled_ns);
    json_string(json, "cgroup", throttle ? throttle->cgroup : NULL);
    json_uint_if(json, "quota_ns", throttle, throttle ? throttle->quota_ns : 0);
    json_uint_if(json, "period_ns", throttle, throttle ? throttle->period_ns : 0);
    json_uint_if(json, "steal_ns", evidence->steal_ns, evidence->steal_ns);
}

static void put_evidence(struct json *json, const struct evidence *evidence)
{
    put_scheduling(json, evidence);
    json_string(json, "file", evidence->file);
    json_string(json, "kernel_function", evidence->kernel_function);
    const bool has_faults = evidence->faults || evidence->reclaims;
    json_uint_if(json, "faults", has_faults, evidence->faults);
    json_uint_if(json, "major_faults", has_faults, evidence->major_faults);
    json_uint_if(json, "minor_faults", has_faults, evidence->faults - evidence->major_faults);
    json_uint_if(json, "reclaims", has_faults, evidence->reclaims);
    json_open_array(json, "interrupts");
    vec_foreach(share, &evidence->interrupts) {
        json_open_object(json, NULL);
        json_string(json, "name", share->name);
        json_uint(json, "share_ns", share->share_ns);
        json_uint(json, "count", share->count);
        json_close_object(json);
    }
    json_close_array(json);
    json_string(json, "missing", missing_text(evidence->missing));
}

void json_stall(struct json *json, const char *key, const struct explanation *explanation)
{
    const struct stall *stall = explanation->stall;
    json_open_object(json, key);
    json_thread(json, "thread", stall->thread);
    json_stretch(json, stall->start_ns, stall->duration_ns);
    json_uint(json, "end_ns", stall->end_ns);
    json_string(json, "cause", cause_name(stall->cause));
    json_string(json, "root_cause", cause_name(explanation->root->cause));
    json_syscall(json, stall->syscall);
    json_place(json, stall->place.user);
    json_stack(json, "kernel_stack", stall->place.kernel);
    put_parties(json, explanation);
    put_evidence(json, &explanation->evidence);
    json_string(json, "advice", *explanation->advice ? explanation->advice : NULL);
    json_close_object(json);
}

static void put_cause(struct json *json, const struct cause_total *total)
{
    json_open_object(json, NULL);
    json_string(json, "cause", cause_name(total->cause));
    json_uint(json, "stalls", total->stalls);
    json_uint(json, "stalled_ns", total->stalled_ns);
    json_uint(json, "longest_ns", total->worst.stall->duration_ns);
    json_open_array(json, "culprits");
    vec_foreach(culprit, &total->culprits) {
        json_open_object(json, NULL);
        put_culprit(json, &culprit->worst, culprit->share_ns);
        json_uint(json, "stalls", culprit->stalls);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

void json_stalls(struct json *json, const struct report *report)
{
    json_open_array(json, "causes");
    vec_foreach(total, &report->summary.causes)
        put_cause(json, total);
    json_close_array(json);
    json_open_array(json, "stalls");
    vec_foreach(explanation, &report->summary.longest)
        json_stall(json, NULL, explanation);
    json_close_array(json);
}
