/* cotenant evict */
#include "cli/cli.h"
#include "cli/control.h"
#include "cli/field.h"

#include <string.h>

#define HINT "type: cotenant evict WHO, with a pid, a job's id or a job's name from cotenant status"
#define LONGEST_WHO 1024

static error_t parse(int key, char *word, struct argp_state *state)
{
    json_t **fields = state->input;
    if (key == ARGP_KEY_NO_ARGS || (key == ARGP_KEY_ARG && !*word))
        cli_wrong_usage(state, "whom to evict is missing; " HINT);
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    if (*fields)
        cli_wrong_usage(state, "unexpected '%s'; " HINT, word);
    *fields = strlen(word) <= LONGEST_WHO ? json_pack("{ss}", "who", word) : NULL;
    if (!*fields)
        cli_wrong_usage(state, "that name is too long, or is not UTF-8; " HINT);
    return 0;
}

static bool may_be_some(const json_t *tenant, const char *key)
{
    const json_t *bytes = json_object_get(tenant, key);
    return !json_is_integer(bytes) || json_integer_value(bytes) > 0;
}

static void display_eviction(const json_t *tenant)
{
    cli_print("%s (%s): moved %s to the host", field_count(tenant, "pid").text,
              field_text(tenant, "job"), field_size(tenant, "moved_bytes").text);
    if (may_be_some(tenant, "fixed_bytes"))
        cli_print("  stays on the GPU: fixed memory, which cannot move (%s)",
                  field_size(tenant, "fixed_bytes").text);
    if (may_be_some(tenant, "overhead_bytes"))
        cli_print("  stays on the GPU: its context, code and stacks (%s)",
                  field_size(tenant, "overhead_bytes").text);
}

int evict_main(int argc, char **argv)
{
    static const struct argp argp = {
        .parser = parse,
        .args_doc = "WHO",
        .doc = "Moves a tenant's memory to the host now. Its next GPU call brings it back.\v"
               "WHO is a tenant's pid, a job's id or a job's name, as cotenant status shows them.",
    };
    json_t *fields = NULL;
    cli_parse(&argp, argc, argv, &fields);

    struct control control;
    if (!control_open(&control, CONTROL_RUNNING)) {
        json_decref(fields);
        return CLI_FAILED;
    }
    json_t *reply = control_ask_patiently(&control, "evict", fields);
    if (!reply)
        return CLI_FAILED;
    size_t i;
    const json_t *tenant;
    json_array_foreach (json_object_get(reply, "tenants"), i, tenant)
        display_eviction(tenant);
    json_decref(reply);
    return CLI_DONE;
}
