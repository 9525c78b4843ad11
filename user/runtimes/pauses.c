#include "runtimes/pauses.h"

#include <string.h>

static const struct pause_rule *const languages[] = {
    go_pauses,
    jvm_pauses,
    python_pauses,
    v8_pauses,
};

static const struct pause_rule *rule_of_function(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
        for (const struct pause_rule *rule = languages[i]; rule->frame; rule++)
            if (*rule->frame == *name && strncmp(name, rule->frame, strlen(rule->frame)) == 0)
                return rule;
    return NULL;
}

static const struct pause_rule *innermost_rule(const struct stack *stack, bool needs_operation)
{
    for (; stack; stack = stack->caller) {
        const struct pause_rule *rule = rule_of_function(stack->function->name);
        if (rule && (rule->operation || !needs_operation))
            return rule;
    }
    return NULL;
}

const struct pause_rule *pause_rule_of(const struct stack *stack)
{
    return innermost_rule(stack, false);
}

const struct pause_rule *pause_operation_of(const struct stack *stack)
{
    return innermost_rule(stack, true);
}
