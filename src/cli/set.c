/* cotenant set */
#include "cli/cli.h"
#include "cli/control.h"
#include "common/units.h"

#include <strings.h>

#define HINT "type: cotenant set --turn 30s, or cotenant set --turn auto"

enum {
    OPTION_TURN = 0x100
};

static json_t *read_turn(const struct argp_state *state, const char *word)
{
    if (strcasecmp(word, "auto") == 0)
        return json_null();
    uint64_t turn;
    const char *refusal = units_parse_duration(word, &turn);
    if (refusal)
        cli_wrong_usage(state, "bad --turn '%s': %s, or auto", word, refusal);
    return json_real((double)turn / (double)SECOND);
}

static error_t parse(int key, char *word, struct argp_state *state)
{
    json_t *fields = state->input;
    switch (key) {
    case OPTION_TURN:
        json_object_set_new(fields, "turn_seconds", read_turn(state, word));
        return 0;
    case ARGP_KEY_ARG:
        cli_wrong_usage(state, "unexpected '%s'; " HINT, word);
    case ARGP_KEY_END:
        if (json_object_size(fields) == 0)
            cli_wrong_usage(state, "nothing to set; " HINT);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int set_main(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {.name = "turn",
         .key = OPTION_TURN,
         .arg = "auto|DURATION",
         .doc = "How long a busy tenant keeps contested memory, such as 500ms or 30s. "
                "auto makes the measured hand-over a small part of a turn"},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .doc = "Changes the daemon's settings until it ends. Starts a daemon if none answers.",
    };
    json_t *fields = cli_allocated(json_object());
    cli_parse(&argp, argc, argv, fields);

    struct control control;
    if (!control_open(&control, CONTROL_STARTED)) {
        json_decref(fields);
        return CLI_FAILED;
    }
    json_t *reply = control_ask(&control, "set", fields);
    int status = reply ? CLI_DONE : CLI_FAILED;
    json_decref(reply);
    return status;
}
