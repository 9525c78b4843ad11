#include "output/json/findings.h"

#include "trace/wall_clock.h"

void json_uint_if(struct json *json, const char *key, bool applies, uint64_t value)
{
    if (applies)
        json_uint(json, key, value);
    else
        json_null(json, key);
}

static void json_int_if(struct json *json, const char *key, bool applies, int64_t value)
{
    if (applies)
        json_int(json, key, value);
    else
        json_null(json, key);
}

void json_service(struct json *json, const struct service *service)
{
    static const char *const keys[SERVICE_PARTS] = {
        [SERVICE_NAME] = "name",           [SERVICE_CGROUP] = "cgroup",
        [SERVICE_UNIT] = "unit",           [SERVICE_CONTAINER_ID] = "container_id",
        [SERVICE_CONTAINER] = "container", [SERVICE_POD] = "pod"};
    for (size_t part = 0; part < SERVICE_PARTS; part++)
        json_string(json, keys[part], service ? service->parts[part] : NULL);
}

void json_task(struct json *json, const char *name_key, struct report_task task)
{
    json_uint_if(json, "pid", task.name, task.pid);
    json_uint_if(json, "tid", task.name, task.tid);
    json_string(json, name_key, task.name);
    json_string(json, "title", task.title);
    if (!task.service) {
        json_null(json, "service");
        return;
    }
    json_open_object(json, "service");
    json_service(json, task.service);
    json_close_object(json);
}

void json_date(struct json *json, const char *key, uint64_t at_ns)
{
    const struct wall_text date = wall_clock_stamp(json->wall_clock, at_ns);
    json_string(json, key, *date.text ? date.text : NULL);
}

void json_times(struct json *json, uint64_t start_ns, uint64_t duration_ns)
{
    json_uint(json, "start_ns", start_ns);
    json_date(json, "start_time", start_ns);
    json_uint(json, "duration_ns", duration_ns);
}

void json_states(struct json *json, struct state_times times)
{
    json_uint(json, "running_ns", times.running_ns);
    json_uint(json, "runnable_ns", times.runnable_ns);
    json_uint(json, "blocked_ns", times.blocked_ns);
    json_uint(json, "unknown_ns", times.unknown_ns);
}

void json_stack(struct json *json, const char *key, const struct stack *stack)
{
    json_open_array(json, key);
    for (; stack; stack = stack->caller)
        json_string(json, NULL, stack->function->name);
    json_close_array(json);
}

void json_place(struct json *json, const struct report_place *place)
{
    const struct function *function = place->function;
    const char *file = function ? function->file : NULL;
    json_string(json, "function", function ? function->name : NULL);
    json_string(json, "source_file", file);
    json_uint_if(json, "source_line", file, file ? function->line : 0);
    json_stack(json, "stack", place->stack);
    json_bool(json, "stack_is_partial", place->is_partial);
    json_bool(json, "stack_is_inferred", place->is_inferred);
}

void json_culprit(struct json *json, const struct report_culprit *culprit, uint64_t share_ns)
{
    json_task(json, "thread", culprit->task);
    json_uint(json, "share_ns", share_ns);
    json_string(json, "policy", culprit->policy);
    json_int_if(json, "nice", culprit->has_nice, culprit->nice);
    json_int_if(json, "rt_priority", culprit->has_rt_priority, culprit->rt_priority);
    json_string(json, "work", culprit->place.work);
    json_place(json, &culprit->place);
    json_stack(json, "kernel_stack", culprit->place.kernel_stack);
}

void json_breakdown(struct json *json, const struct finding *finding)
{
    json_open_array(json, "parts");
    vec_foreach(part, &finding->parts) {
        json_open_object(json, NULL);
        json_string(json, "cause", part->cause);
        json_uint(json, "share_ns", part->share_ns);
        json_string(json, "root_cause", part->root_cause);
        json_task(json, "thread", part->task);
        json_string(json, "text", part->text);
        json_close_object(json);
    }
    json_close_array(json);
    json_open_array(json, "culprits");
    vec_foreach(culprit, &finding->culprits) {
        json_open_object(json, NULL);
        json_culprit(json, culprit, culprit->share_ns);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_chain(struct json *json, const struct finding *stall)
{
    json_open_array(json, "chain");
    vec_foreach(link, &stall->chain) {
        json_open_object(json, NULL);
        json_task(json, "thread", link->task);
        json_string(json, "cause", link->cause);
        json_uint(json, "stalled_ns", link->stalled_ns);
        json_string(json, "work", link->place.work);
        json_place(json, &link->place);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_plain_fact(struct json *json, const struct report_fact *fact)
{
    if (fact->type == FACT_TEXT)
        json_string(json, fact->key, fact->name);
    else
        json_int_if(json, fact->key, fact->type == FACT_NUMBER, fact->number);
}

static void put_fact(struct json *json, const struct report_fact *fact)
{
    if (fact->type == FACT_OBJECT) {
        json_open_object(json, fact->key);
        vec_foreach(member, &fact->members)
            put_plain_fact(json, member);
        json_close_object(json);
    } else if (fact->type != FACT_SHARES) {
        put_plain_fact(json, fact);
    } else {
        json_open_array(json, fact->key);
        vec_foreach(share, &fact->shares) {
            json_open_object(json, NULL);
            json_string(json, "name", share->name);
            json_uint(json, "share_ns", share->share_ns);
            json_uint(json, "count", share->count);
            json_close_object(json);
        }
        json_close_array(json);
    }
}

void json_stall(struct json *json, const char *key, const struct finding *stall)
{
    if (!stall) {
        json_null(json, key);
        return;
    }
    json_open_object(json, key);
    json_task(json, "thread", stall->task);
    json_times(json, stall->window.start_ns, stall->duration_ns);
    json_uint(json, "end_ns", stall->window.end_ns);
    json_bool(json, "began_earlier", stall->began_earlier);
    json_string(json, "cause", stall->parts.items[0].cause);
    json_string(json, "root_cause", stall->parts.items[0].root_cause);
    json_bool(json, "is_inferred", stall->is_inferred || stall->is_unproven);
    json_string(json, "syscall", stall->place.syscall);
    json_place(json, &stall->place);
    json_stack(json, "kernel_stack", stall->place.kernel_stack);
    put_chain(json, stall);
    json_breakdown(json, stall);
    vec_foreach(fact, &stall->facts)
        put_fact(json, fact);
    json_string(json, "advice", stall->advice);
    json_close_object(json);
}
