#include "model.h"

#include <string.h>

#define STEP (50 * MICROSECOND)
#define SLICE (2 * MILLISECOND)
#define SWITCH (150 * MICROSECOND) /* as on an H200 */
#define LAUNCHES_A_STEP 12

uint64_t model_now;

static struct model models[MODEL_TENANTS];
static size_t count, turn, loaded;
static uint64_t slice_ends, switch_ends, switching, last_run;

int model_reset(void **state)
{
    (void)state;
    count = turn = loaded = slice_ends = switch_ends = 0;
    model_now = 1000 * SECOND + 200 * MILLISECOND;
    return 0;
}

struct model *model_add(uint32_t user, uint64_t kernel)
{
    struct model *model = &models[count++];
    uint32_t number = (uint32_t)count;
    memset(model, 0, sizeof(*model));
    model->who = (struct wire_contender){number, number, number, user, 1, 1, 1, 1, 1, 0};
    model->kernels[0] = kernel;
    return model;
}

void model_rank(struct model *model, enum wire_priority priority)
{
    model->who.priority = model->who.tier = (uint16_t)(priority - WIRE_LOW);
}

static void introduce(struct model *model)
{
    struct wire_contender others[MODEL_TENANTS];
    struct compute_view *view = &model->view;
    *view = (struct compute_view){1, {{model->who, &model->beacon}}};
    for (struct model *other = models; other < models + count; other++) {
        if (other == model)
            continue;
        others[view->count - 1] = other->who;
        view->parties[view->count++] = (struct compute_party){other->who, &other->beacon};
    }
    model->duties = compute_duties(&model->who, others, count - 1);
    compute_set_cap(view, model->who.cap);
    model->worked = model->most_queued = model->longest_hold = model->slowest_burst = 0;
}

static void mark(struct model *model)
{
    struct batches *batches = &model->batches;
    if (batches->open.calls == 0 || batches->pending == BATCHES_MARKED)
        return;
    model->marks[batches->pending] = model->launched;
    batches_close(batches, model_now);
}

static void show(struct model *model)
{
    if (model->duties.shows)
        compute_note_work(&model->view, 0, model->batches.worked,
                          !batches_are_idle(&model->batches), model_now);
    model->batches.worked = 0;
}

static void follow(struct model *model)
{
    struct batches *batches = &model->batches;
    if (batches_are_idle(batches))
        return;
    while (batches->pending > 0 && model->ended >= model->marks[0]) {
        batches_note_end(batches, false, model_now);
        memmove(model->marks, model->marks + 1, (BATCHES_MARKED - 1) * sizeof(model->marks[0]));
    }
    if (batches->pending > 0)
        batches_note_busy(batches, model_now);
    show(model);
}

static bool is_between_bursts(struct model *model)
{
    if (!model->burst || model->launched % model->burst != 0)
        return false;
    if (model->burst_began && model->ended == model->launched) {
        model->slowest_burst = max_u64(model->slowest_burst, model_now - model->burst_began);
        model->burst_began = 0;
        model->paused_until = model_now + model->pause + model->launched * 7919 % 100 * STEP;
    }
    return model->burst_began || model_now < model->paused_until;
}

static bool is_held(struct model *model, bool shares)
{
    const struct compute_view *view = &model->view;
    struct compute_verdict verdict = {BEACON_CAP, 0};
    if (!model->pays_until && compute_must_pay(view, 0, model_now)) {
        if (!batches_are_idle(&model->batches))
            return true;
        model->pays_until = compute_paid_at(view, 0, model_now);
    }
    if (model_now >= model->pays_until) {
        model->beacon.pays_until = 0;
        verdict = compute_yield(view, 0, shares, &model->hunger, model_now);
    }
    if (!verdict.why) {
        model->pays_until = model->held_since = 0;
        return false;
    }
    compute_note_hold(view, 0, verdict, &model->hunger, model_now - STEP, model_now);
    model->held_since = model->held_since ? model->held_since : model_now;
    model->longest_hold = max_u64(model->longest_hold, model_now - model->held_since);
    return true;
}

static bool launch(struct model *model)
{
    uint32_t kinds = 0;
    while (kinds < COUNT_OF(model->kernels) && model->kernels[kinds])
        kinds++;
    uint32_t kind = (uint32_t)(model->launched / max_u64(model->run, 1) % max_u64(kinds, 1));
    bool shares = model->duties.shares && compute_is_favoured(&model->view, 0, model_now);
    enum batch_size size = model->duties.yields ? BATCH_YIELDING
                           : model->who.cap     ? BATCH_CAPPED
                           : shares             ? BATCH_SHARING
                                                : BATCH_UNBOUNDED;
    if (size && !batches_admit(&model->batches, kind + 1, size, model_now))
        mark(model);
    if (!kinds || model_now - model->launched_at < model->launch_time || is_between_bursts(model) ||
        model->launched - model->ended == MODEL_QUEUE ||
        (size && !batches_admit(&model->batches, kind + 1, size, model_now)) ||
        is_held(model, shares))
        return false;

    batches_add(&model->batches, kind + 1, size, model_now);
    show(model);
    model->launched_at = model_now;
    model->burst_began = model->burst_began ? model->burst_began : model_now;
    model->queued += model->queue[model->launched++ % MODEL_QUEUE] = model->kernels[kind];
    model->most_queued = max_u64(model->most_queued, model->queued);
    return true;
}

static void run_host(struct model *model)
{
    follow(model);
    unsigned launches = 0;
    while (launches < LAUNCHES_A_STEP && launch(model))
        launches++;
    if (launches == 0)
        mark(model);
}

static void run_card(void)
{
    for (uint64_t left = STEP, tries = 0; count > 0 && left > 0 && tries <= count;) {
        struct model *model = &models[turn];
        if (model->queued == 0 || model_now >= slice_ends) {
            turn = (turn + 1) % count;
            slice_ends = model_now + SLICE;
            tries++;
            continue;
        }
        if (loaded != turn) {
            loaded = turn;
            switch_ends = model_now + SWITCH;
            slice_ends = switch_ends + SLICE;
        }
        if (model_now < switch_ends) {
            switching += left;
            return;
        }
        uint64_t *kernel = &model->queue[model->ended % MODEL_QUEUE], time = min_u64(*kernel, left);
        *kernel -= time;
        left -= time;
        model->queued -= time;
        model->worked += time;
        model->ended += *kernel == 0;
    }
}

void model_run(uint64_t time)
{
    for (size_t i = 0; i < count; i++)
        introduce(&models[i]);
    last_run = time;
    switching = 0;
    for (uint64_t end = model_now + time; model_now < end; model_now += STEP) {
        for (size_t i = 0; i < count; i++)
            if (!models[i].stopped)
                run_host(&models[i]);
        run_card();
    }
}

uint64_t model_part(const struct model *model)
{
    return model->worked * 1000 / last_run;
}

uint64_t model_switching_part(void)
{
    return switching * 1000 / last_run;
}
