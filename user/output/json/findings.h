/* Findings in the JSON report, and the keys that several of its lists have in common. */
#pragma once

#include "output/json/json.h"
#include "report/finding.h"

void json_uint_if(struct json *json, const char *key, bool applies, uint64_t value);
/* `pid`, `tid`, the name under that key, `title` and `service`; all null for no thread. */
void json_task(struct json *json, const char *name_key, struct report_task task);
/* The members of a service; all null for NULL. */
void json_service(struct json *json, const struct service *service);
/* The wall clock's date and time at that moment; null if the recording does not tell. */
void json_date(struct json *json, const char *key, uint64_t at_ns);
/* `start_ns`, `start_time` and `duration_ns`. */
void json_times(struct json *json, uint64_t start_ns, uint64_t duration_ns);
void json_states(struct json *json, struct state_times times);
/* `function`, its source, `stack`, and the stack's marks. */
void json_place(struct json *json, const struct report_place *place);
void json_stack(struct json *json, const char *key, const struct stack *stack);
/* The members of a culprit, with that share. */
void json_culprit(struct json *json, const struct report_culprit *culprit, uint64_t share_ns);
/* `parts` and `culprits`. */
void json_breakdown(struct json *json, const struct finding *finding);
/* null for NULL. */
void json_stall(struct json *json, const char *key, const struct finding *stall);
