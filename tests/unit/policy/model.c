#include "model.h"

#include "world.h"

#include <stdio.h>
#include <string.h>

#define SUM(model, field) \
    ((model)->books.gpus[0].field + (model)->books.gpus[1].field + (model)->books.gpus[2].field)

void model_post(struct mail *mail, enum wire_type type, const void *payload, size_t size)
{
    assert_true(mail->count < MAIL_SIZE);
    size_t slot = (mail->first + mail->count++) % MAIL_SIZE;
    mail->letters[slot].due = world.now + world_random(world.most_delay + 1);
    mail->letters[slot].message.type = (uint16_t)type;
    memcpy(&mail->letters[slot].message.as, payload, size);
}

const struct wire_message *model_collect(struct mail *mail, uint64_t time)
{
    if (!mail->count || mail->letters[mail->first].due > time)
        return NULL;
    const struct wire_message *message = &mail->letters[mail->first].message;
    mail->first = (mail->first + 1) % MAIL_SIZE;
    mail->count--;
    return message;
}

bool model_waits(const struct model *model)
{
    return model->books.flags & WIRE_WAITING;
}

bool model_grows(const struct model *model)
{
    return SUM(model, growth) > 0;
}

uint64_t model_allocated(const struct model *model, unsigned gpu)
{
    const struct wire_holding *holding = &model->books.gpus[gpu];
    return holding->resident + holding->swapped + holding->spilled;
}

uint64_t model_host_use(const struct model *model)
{
    return model->books.host_bytes + SUM(model, spilled);
}

void model_ask_again(struct model *model)
{
    model->books.ask++;
    model->short_of_room = false;
}

void model_grow(struct model *model, unsigned gpu, uint64_t bytes)
{
    assert_false(model_grows(model));
    model->books.gpus[gpu].growth = bytes;
    model->guess = false;
    model_ask_again(model);
}

void model_guess(struct model *model, unsigned gpu, uint64_t bytes)
{
    model_grow(model, gpu, bytes);
    model->guess = true;
}

static void lose_copies(struct model *model, uint64_t bytes)
{
    model->books.kept_bytes -= bytes;
    model->books.host_bytes -= bytes;
}

void model_free(struct model *model, unsigned gpu, uint64_t bytes)
{
    struct wire_holding *holding = &model->books.gpus[gpu];
    holding->resident -= min_u64(bytes, holding->resident - holding->fixed);
    lose_copies(model, less_u64(model->books.kept_bytes, SUM(model, resident)));
    uint64_t needed = model_allocated(model, gpu) + holding->growth;
    if (holding->room > needed + 2 * STEP)
        holding->room = needed + STEP;
}

static void end_growth(struct model *model)
{
    for (unsigned gpu = 0; gpu < WORLD_GPUS; gpu++)
        model->books.gpus[gpu].growth = 0;
    model->guess = false;
}

static void take_message(struct model *model, const struct wire_message *message)
{
    const struct wire_verdict *verdict = &message->as.verdict;
    if (message->type == WIRE_GRANT) {
        for (unsigned gpu = 0; gpu < WORLD_GPUS; gpu++) {
            model->books.gpus[gpu].granted += message->as.grant.bytes[gpu];
            model->books.gpus[gpu].room += message->as.grant.bytes[gpu];
        }
        model->drop_copies = message->as.grant.drop_copies;
    } else if (message->type == WIRE_ORDER) {
        model->order = message->as.order;
        model->order_at = world.now;
        model->stage = DRAINING;
    } else if (verdict->ask != model->books.ask || !model_waits(model)) {
        return;
    } else if (verdict->kind == WIRE_SHORT) {
        model->shorts++;
        model->short_of_room = true;
        model->spill_allowance = verdict->host_bytes;
    } else {
        model->denials++;
        memcpy(model->denial, verdict->reason, sizeof(model->denial));
        end_growth(model);
        model_ask_again(model);
    }
}

static void answer(struct model *model, enum wire_outcome outcome)
{
    model->books.order_done = model->order.serial;
    model->books.outcome = outcome;
    snprintf(model->books.detail, sizeof(model->books.detail), "%s",
             outcome == WIRE_NO_HOST ? "no swap file" : "");
    model->drained = model->order.kind == WIRE_DRAIN && outcome == WIRE_DONE;
    model->stage = NO_ORDER;
}

static void begin_eviction(struct model *model)
{
    uint64_t copied = 0;
    for (unsigned gpu = 0; gpu < WORLD_GPUS; gpu++) {
        const struct wire_holding *holding = &model->books.gpus[gpu];
        uint64_t bytes = less_u64(model->order.bytes[gpu], holding->room - holding->resident);
        copied +=
            min_u64(round_up(min_u64(bytes, CARD), EXTENT), holding->resident - holding->fixed);
    }
    if (!model->has_disk && copied > model->books.kept_bytes + model->order.host_bytes) {
        answer(model, WIRE_NO_HOST);
        return;
    }
    for (unsigned gpu = 0; gpu < WORLD_GPUS; gpu++) {
        struct wire_holding *holding = &model->books.gpus[gpu];
        uint64_t unused = min_u64(model->order.bytes[gpu], holding->room - holding->resident);
        holding->room -= unused;
        model->order.bytes[gpu] -= unused;
    }
    model->books.evictions += copied > 0;
    model->stage = MOVING;
}

static bool link_is_ready(void)
{
    return world.now % world.extent_time == 0;
}

static void prepare_extent(struct model *model)
{
    uint64_t wanted = model->order.bytes[0] + model->order.bytes[1] + model->order.bytes[2];
    if (model->order.host_bytes < EXTENT ||
        model->books.kept_bytes + EXTENT > min_u64(wanted, SUM(model, resident))) {
        answer(model, WIRE_DONE);
    } else if (link_is_ready()) {
        model->order.host_bytes -= EXTENT;
        model->books.host_bytes += EXTENT;
        model->books.kept_bytes += EXTENT;
    }
}

static void evict_extent(struct model *model)
{
    for (unsigned gpu = 0; gpu < WORLD_GPUS; gpu++) {
        struct wire_holding *holding = &model->books.gpus[gpu];
        uint64_t bytes = min_u64(EXTENT, holding->resident - holding->fixed);
        if (!model->order.bytes[gpu] || !bytes)
            continue;
        uint64_t reused = min_u64(bytes, model->books.kept_bytes);
        uint64_t fresh = min_u64(bytes - reused, model->order.host_bytes);
        model->books.kept_bytes -= reused;
        model->books.host_bytes += fresh;
        model->books.disk_bytes += bytes - reused - fresh;
        model->books.copied_out += bytes;
        model->order.host_bytes -= fresh;
        model->order.bytes[gpu] = less_u64(model->order.bytes[gpu], bytes);
        holding->resident -= bytes;
        holding->room -= bytes;
        holding->swapped += bytes;
        return;
    }
    model_ask_again(model);
    model->stage = CHECKPOINTING;
    model->checkpoint_ends = world.now + model->checkpoint_time;
    if (!model->order.sequel)
        answer(model, WIRE_DONE);
}

static void carry_out_drained(struct model *model)
{
    if (model->order.kind == WIRE_EVICT) {
        begin_eviction(model);
        return;
    }
    if (model->order.kind == WIRE_DROP_COPIES)
        lose_copies(model, model->books.kept_bytes);
    for (unsigned gpu = 0; model->order.kind == WIRE_RECALL && gpu < WORLD_GPUS; gpu++) {
        struct wire_holding *holding = &model->books.gpus[gpu];
        uint64_t bytes =
            min_u64(min_u64(holding->spilled, holding->room - holding->resident), world_free(gpu));
        holding->spilled -= bytes;
        holding->resident += bytes;
    }
    answer(model, WIRE_DONE);
}

static void carry_out(struct model *model)
{
    bool at_rest = model->drained || (SUM(model, swapped) && model->drain_time != NEVER);
    uint64_t drain_time = model->capturing ? NEVER : at_rest ? 0 : model->drain_time;
    if (model->awaits && !model->drained && model->awaits->ran_at <= model->order_at + TICK)
        drain_time = NEVER;
    uint64_t spent = world.now - model->order_at;
    if (model->stage == CHECKPOINTING) {
        if (!model_checkpoint(model))
            return;
        answer(model, WIRE_DONE);
        if (!model_is_parked(model))
            snprintf(model->books.detail, sizeof(model->books.detail), "%s", "the driver refused");
    } else if (model->stage == MOVING) {
        if (link_is_ready())
            evict_extent(model);
    } else if (model->order.kind == WIRE_PREPARE) {
        prepare_extent(model);
    } else if (model->order.kind == WIRE_PROBE) {
        bool busy = model->busy || model->capturing || model->drain_time == NEVER;
        model->books.idle = busy ? 0 : world.now - model->ran_at;
        answer(model, WIRE_DONE);
    } else if (model->order.kind == WIRE_TRIM) {
        for (unsigned gpu = 0; gpu < WORLD_GPUS; gpu++) {
            struct wire_holding *holding = &model->books.gpus[gpu];
            holding->room =
                min_u64(holding->room, holding->resident + holding->swapped + holding->growth +
                                           model->books.usage[gpu].parked);
        }
        answer(model, WIRE_DONE);
    } else if (model->order.kind == WIRE_REOPEN) {
        answer(model, WIRE_DONE);
    } else if (spent >= drain_time) {
        carry_out_drained(model);
    } else if (spent >= model->order.deadline) {
        answer(model, WIRE_TIMED_OUT);
    }
}

/* Returns false if the driver has no room after all. */
static bool map(struct model *model, unsigned gpu, uint64_t bytes)
{
    struct wire_holding *holding = &model->books.gpus[gpu];
    if (bytes > world_free(gpu)) {
        model->refusals++;
        holding->room = holding->resident;
        model_ask_again(model);
        return false;
    }
    holding->resident += bytes;
    return true;
}

static void swap_in_extent(struct model *model)
{
    for (unsigned gpu = 0; gpu < WORLD_GPUS; gpu++) {
        struct wire_holding *holding = &model->books.gpus[gpu];
        uint64_t bytes = min_u64(EXTENT, holding->swapped);
        bool fits = bytes <= holding->room - holding->resident;
        if (!bytes || (!fits && !model->short_of_room))
            continue;
        if (fits && !map(model, gpu, bytes))
            return;
        uint64_t from_ram = min_u64(bytes, model->books.host_bytes - model->books.kept_bytes);
        holding->swapped -= bytes;
        holding->spilled += fits ? 0 : bytes;
        model->books.disk_bytes -= bytes - from_ram;
        model->books.copied_in += bytes;
        model->books.kept_bytes += from_ram;
        if (model->drop_copies || !fits)
            lose_copies(model, from_ram);
        return;
    }
}

static void try_to_grow(struct model *model)
{
    for (unsigned gpu = 0; gpu < WORLD_GPUS; gpu++) {
        struct wire_holding *holding = &model->books.gpus[gpu];
        uint64_t here = min_u64(holding->growth, holding->room - holding->resident);
        uint64_t spill = holding->growth - here;
        if (!holding->growth || (spill && !model->short_of_room))
            continue;
        if (!model->guess) {
            if (spill > model->spill_allowance) {
                model->denials++;
            } else if (map(model, gpu, here)) {
                holding->spilled += spill;
            } else {
                return;
            }
        }
        end_growth(model);
    }
}

static void publish(struct model *model)
{
    bool away = SUM(model, swapped) || model_is_parked(model);
    if (model->moving && !away) {
        model->moving = false;
        ++*(model->move_failure ? &model->books.failed_moves : &model->books.moves);
        snprintf(model->books.detail, sizeof(model->books.detail), "%s",
                 model->move_failure ? model->move_failure : "");
    }
    bool waits = model_grows(model) || ((model->busy || model->moving) && away);
    if (waits && !model_waits(model)) {
        model_ask_again(model);
        model->waiting_since = world.now;
    }
    if (waits)
        model->longest_wait = max_u64(model->longest_wait, world.now - model->waiting_since);
    else
        model->short_of_room = false;
    model->books.flags = (waits ? WIRE_WAITING : 0U) | (model->guess ? WIRE_GUESS : 0U) |
                         (waits && model->capturing ? WIRE_CAPTURING : 0U) |
                         (model_is_parked(model) ? WIRE_PARKED : 0U) |
                         (model->moving ? WIRE_MOVING : 0U) |
                         (model->restore_ends ? WIRE_CHANGING : 0U);
    if (memcmp(&model->books, &model->sent, sizeof(model->sent)) != 0)
        model_post(&model->outbox, WIRE_REPORT, &model->books, sizeof(model->books));
    model->sent = model->books;
}

void model_tick(struct model *model)
{
    if (model->stopped) {
        model->waiting_since = world.now;
        model->order_at += TICK;
        return;
    }
    for (const struct wire_message *message; (message = model_collect(&model->inbox, world.now));)
        take_message(model, message);
    if (model->stage != NO_ORDER && !model->restore_ends)
        carry_out(model);
    if (model->drained && world.now > model->order_at + model->order.deadline + 3 * SECOND)
        fail_msg("a drained tenant was forgotten (seed %u)", world.seed);

    /* A capture goes on while a drain waits for its end. */
    bool open = !model->drained &&
                (model->stage == NO_ORDER || model->capturing || model->order.kind == WIRE_PREPARE);
    if (model_is_parked(model)) {
        if ((model->stage == NO_ORDER || model->restore_ends) && !model->drained)
            model_restore(model);
    } else if (SUM(model, swapped)) {
        if (model->stage == NO_ORDER && link_is_ready())
            swap_in_extent(model);
    } else if (open && model_grows(model)) {
        try_to_grow(model);
        model->ran_at = world.now;
    } else if (open && model->busy) {
        model->ticks_run++;
        model->ran_at = world.now;
    }
    publish(model);
}

void model_reconnect(struct model *model)
{
    for (unsigned gpu = 0; gpu < WORLD_GPUS; gpu++)
        model->granted[gpu] = model->books.gpus[gpu].granted = 0;
    model->inbox.count = model->outbox.count = 0;
    model->books.order_done = model->last_serial = 0;
    model->stage = NO_ORDER;
    model->drained = model->known = model->paced = false;
    model_ask_again(model);
}
