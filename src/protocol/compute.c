#include "protocol/compute.h"

#define WHOLE 1000000 /* a cap of 100% */

/* Past use counts for about so long, and `recent` tends to this while a tenant has a whole card. */
#define MEMORY SECOND

/* How far a user or a job gets ahead of a rival in one turn. */
#define LEAD (25 * MILLISECOND)

/* The percentage of a shared card's time that is work. The rest goes to switching processes. */
#define SHARED_WORK 93

/* What the uses on a busy card add up to at least. */
#define FULL_USE (MEMORY * SHARED_WORK / 100)

/* A job runs until it owes this much rest. It may make up for sleeping too long by that much. */
#define LEAST_DEBT (20 * MILLISECOND)
#define MOST_CREDIT (100 * MILLISECOND)

/* The starved run at the start of each period of the clock, so all ranks of a gang run together. */
#define MEAL_PERIOD SECOND
#define MEAL_TIME (50 * MILLISECOND)
#define STARVED (MEAL_PERIOD / 2)

#define EACH_PARTY(party, view)                          \
    const struct compute_party *party = (view)->parties; \
    (party) < (view)->parties + (view)->count;           \
    (party)++

uint32_t compute_cap(uint64_t setting)
{
    return setting < WHOLE ? (uint32_t)setting : 0;
}

static bool outranks(const struct wire_contender *a, const struct wire_contender *b)
{
    return a->gang != b->gang &&
           (a->user == b->user ? a->tier > b->tier : a->priority > b->priority);
}

static bool are_rival_users(const struct wire_contender *a, const struct wire_contender *b)
{
    return a->user != b->user && a->priority == b->priority;
}

static bool are_rival_jobs(const struct wire_contender *a, const struct wire_contender *b)
{
    return a->user == b->user && a->tier == b->tier && a->job != b->job && a->gang != b->gang;
}

/* The card gives each process an equal part. Shares need enforcing only where that is wrong. */
static bool needs_shares(const struct wire_contender *self, const struct wire_contender *const *all,
                         size_t count)
{
    bool rivals = false, uneven = false;
    for (size_t i = 0; i < count; i++) {
        if (are_rival_jobs(self, all[i]) && self->share != all[i]->share)
            return true;
        rivals |= are_rival_users(self, all[i]);
    }
    for (size_t i = 0; rivals && !uneven && i < count; i++)
        for (size_t j = 0; all[i]->priority == self->priority && j < i; j++)
            uneven |= all[j]->priority == self->priority &&
                      (all[i]->user == all[j]->user || all[i]->weight != all[j]->weight);
    return uneven;
}

struct wire_duties compute_duties(const struct wire_contender *self,
                                  const struct wire_contender *neighbours, size_t count)
{
    struct wire_duties duties = {.shows = self->cap ? UINT32_MAX : 0};
    for (unsigned card = 0; card < MAX_GPUS; card++) {
        uint32_t bit = 1U << card;
        const struct wire_contender *all[1 + WIRE_NEIGHBOURS] = {self};
        size_t present = 1;
        for (size_t i = 0; i < count; i++)
            if (self->gpus & neighbours[i].gpus & bit)
                all[present++] = &neighbours[i];

        duties.shares |= needs_shares(self, all, present) ? bit : 0;
        for (size_t i = 1; i < present; i++) {
            duties.yields |= outranks(all[i], self) ? bit : 0;
            /* Whoever measures its own time has to know with how many it has shared the card. */
            if (!(duties.shows & bit) &&
                (outranks(self, all[i]) || all[i]->cap || needs_shares(all[i], all, present)))
                duties.shows |= bit;
        }
    }
    duties.shows |= duties.shares | duties.yields;
    return duties;
}

/* A time too far ahead is a lie, or comes from another clock. Ours may have been read a while ago.
 */
static bool holds(uint64_t until, uint64_t now)
{
    return now < until && until - now <= 2 * COMPUTE_LEASE;
}

static bool is_on(const struct compute_party *party, unsigned card)
{
    return party->who.gpus >> card & 1;
}

static bool wants(const struct compute_party *party, unsigned card, uint64_t now)
{
    return is_on(party, card) && holds(party->beacon->cards[card].wants_until, now);
}

static bool is_running(const struct compute_party *party, unsigned card, uint64_t now)
{
    return is_on(party, card) && holds(party->beacon->cards[card].runs_until, now);
}

/* It falls nearly as exp(-age / MEMORY), so how often it is brought up to date hardly matters. */
static uint64_t recent_use(const struct compute_party *party, unsigned card, uint64_t now)
{
    const struct beacon_card *shown = &party->beacon->cards[card];
    uint64_t age = min_u64(less_u64(now, shown->recent_at), 2 * MEMORY);
    return min_u64(shown->recent, 2 * MEMORY) * (2 * MEMORY - age) / (2 * MEMORY + age);
}

static uint64_t debt_on(const struct compute_party *party, unsigned card, uint32_t cap)
{
    return party->beacon->cap == cap ? party->beacon->cards[card].paid_until : 0;
}

static uint64_t job_paid_until(const struct compute_view *view, unsigned card)
{
    const struct wire_contender *self = &view->parties->who;
    uint64_t until = 0;
    for (EACH_PARTY(party, view))
        if (party->who.job == self->job)
            until = max_u64(until, debt_on(party, card, self->cap));
    return until;
}

/* A kernel may be spinning for the call of a mate. To charge for that would feed on itself. */
static bool mate_is_paying(const struct compute_view *view, uint64_t now)
{
    for (EACH_PARTY(party, view))
        if (party->who.gang == view->parties->who.gang && holds(party->beacon->pays_until, now))
            return true;
    return false;
}

void compute_note_work(const struct compute_view *view, unsigned card, uint64_t time, bool runs,
                       uint64_t now)
{
    const struct compute_party *self = view->parties;
    struct beacon_card *own = &self->beacon->cards[card];
    own->runs_until = runs ? now + COMPUTE_LEASE : 0;
    own->wants_until = now + (runs ? COMPUTE_LEASE : COMPUTE_LINGER);
    if (time == 0)
        return;

    unsigned running = 1;
    for (EACH_PARTY(party, view))
        running += party != self && is_running(party, card, now);
    uint64_t used = min_u64(time, COMPUTE_LONGEST_DEBT);
    used = running > 1 ? used * SHARED_WORK / 100 / running : used;
    own->recent = recent_use(self, card, now) + used;
    own->recent_at = now;
    if (self->who.cap && !mate_is_paying(view, now)) {
        uint64_t from = max_u64(job_paid_until(view, card), less_u64(now, time + MOST_CREDIT));
        uint64_t most = now + COMPUTE_LONGEST_DEBT;
        own->paid_until = min_u64(min_u64(from, most) + used * WHOLE / self->who.cap, most);
    }
}

uint64_t compute_paid_at(const struct compute_view *view, unsigned card, uint64_t now)
{
    const struct wire_contender *self = &view->parties->who;
    if (!self->cap)
        return 0;
    /* A gang rests on all its cards at once, since its ranks wait for one another. */
    uint64_t until = job_paid_until(view, card);
    for (EACH_PARTY(party, view))
        for (unsigned other = 0; party->who.gang == self->gang && other < MAX_GPUS; other++)
            if (is_on(party, other))
                until = max_u64(until, debt_on(party, other, self->cap));
    return min_u64(until, now + COMPUTE_LONGEST_DEBT);
}

bool compute_must_pay(const struct compute_view *view, unsigned card, uint64_t now)
{
    return compute_paid_at(view, card, now) > now + LEAST_DEBT;
}

void compute_set_cap(const struct compute_view *view, uint32_t cap)
{
    struct beacon *own = view->parties->beacon;
    for (unsigned card = 0; own->cap != cap && card < MAX_GPUS; card++)
        own->cards[card].paid_until = 0;
    own->cap = cap;
}

enum level {
    USERS,
    JOBS,
};

/* A user or a job, on one card. */
struct side {
    uint64_t use, weight;
    bool runs;
    const struct compute_party *first;
    unsigned eager;                    /* so many of its tenants want the card */
    const struct compute_party *asker; /* one of them */
};

/* Those that divide the card at one level. The first is that of the view's own tenant. */
struct contest {
    size_t count;
    struct side sides[1 + WIRE_NEIGHBOURS];
    uint64_t outsiders_use;
};

/* The view's own tenant wants the card, and so does any that did within `lately`. */
static void find_sides(const struct compute_view *view, unsigned card, enum level level,
                       uint64_t lately, uint64_t now, struct contest *contest)
{
    const struct wire_contender *self = &view->parties->who;
    contest->count = contest->outsiders_use = 0;
    for (EACH_PARTY(party, view)) {
        const struct wire_contender *who = &party->who;
        if (party != view->parties && !is_on(party, card))
            continue;
        if (level == USERS ? who->priority != self->priority
                           : who->job != self->job && !are_rival_jobs(self, who)) {
            contest->outsiders_use += recent_use(party, card, now);
            continue;
        }
        struct side *side = contest->sides, *end = side + contest->count;
        while (side < end && (level == USERS ? side->first->who.user != who->user
                                             : side->first->who.job != who->job))
            side++;
        if (side == end)
            contest->sides[contest->count++] = (struct side){.weight = 1, .first = party};
        side->use += recent_use(party, card, now);
        side->weight = max_u64(side->weight, level == USERS ? who->weight : who->share);
        side->runs |= is_running(party, card, now);
        if (party == view->parties || wants(party, card, now) ||
            now - party->beacon->cards[card].wants_until < lately) {
            side->eager++;
            side->asker = party;
        }
    }
}

/* Whether the card's slices favour it. A user's jobs of one share are left to them even so. */
static bool outnumbers(const struct side *own, const struct side *rival, enum level level)
{
    return rival->eager && (level == USERS || own->weight != rival->weight) &&
           own->eager * rival->weight > rival->eager * own->weight;
}

bool compute_is_favoured(const struct compute_view *view, unsigned card, uint64_t now)
{
    struct contest contest;
    for (enum level level = USERS; level <= JOBS; level++) {
        find_sides(view, card, level, MEMORY, now, &contest);
        for (size_t i = 1; i < contest.count; i++)
            if (outnumbers(contest.sides, &contest.sides[i], level))
                return true;
    }
    return false;
}

/* It runs until well above that use, and waits until well below: a short run would fill no slice.
 */
static bool is_above(const struct side *own, uint64_t use, uint64_t weight)
{
    uint64_t lead = LEAD / max_u64(own->weight, weight);
    return own->use / own->weight + (own->runs ? 0 : lead) > use / weight + (own->runs ? lead : 0);
}

static const struct compute_party *find_less_served(const struct compute_view *view, unsigned card,
                                                    enum level level, uint64_t now)
{
    struct contest contest;
    find_sides(view, card, level, 0, now, &contest);
    if (contest.count < 2)
        return NULL;
    const struct side *own = contest.sides;
    const struct compute_party *found = NULL;
    uint64_t weights = own->weight;
    for (const struct side *side = own + 1; side < own + contest.count; side++) {
        weights += side->eager ? side->weight : 0;
        found = outnumbers(own, side, level) && is_above(own, side->use, side->weight) ? side->asker
                                                                                       : found;
    }
    /* It keeps its due beside a rival that needs little, and a user half of that despite any lie.
     */
    uint64_t left =
        max_u64(less_u64(FULL_USE, contest.outsiders_use), level == USERS ? MEMORY / 2 : 0);
    return is_above(own, left, weights) ? found : NULL;
}

/* A meal takes it from the most there can be to the edge of starving. */
static uint64_t hunger_at(const struct compute_hunger *hunger, uint64_t now)
{
    uint64_t fed = min_u64(less_u64(now, hunger->at), MEAL_PERIOD);
    return less_u64(hunger->amount, fed * (STARVED / MEAL_TIME));
}

struct compute_verdict compute_yield(const struct compute_view *view, unsigned card, bool shares,
                                     const struct compute_hunger *hunger, uint64_t now)
{
    if (now % MEAL_PERIOD < MEAL_TIME && hunger_at(hunger, now) >= STARVED)
        return (struct compute_verdict){BEACON_FREE, 0};
    for (EACH_PARTY(party, view))
        if (outranks(&party->who, &view->parties->who) && wants(party, card, now))
            return (struct compute_verdict){BEACON_PRIORITY, party->who.tenant};
    for (enum level level = USERS; shares && level <= JOBS; level++) {
        const struct compute_party *rival = find_less_served(view, card, level, now);
        if (rival)
            return (struct compute_verdict){BEACON_SHARE, rival->who.tenant};
    }
    return (struct compute_verdict){BEACON_FREE, 0};
}

void compute_note_hold(const struct compute_view *view, unsigned card,
                       struct compute_verdict verdict, struct compute_hunger *hunger,
                       uint64_t since, uint64_t now)
{
    struct beacon *own = view->parties->beacon;
    /* Several threads may be held at once. */
    own->held_total += less_u64(now, max_u64(since, own->held_at));
    own->held_at = max_u64(now, own->held_at);
    own->held_why = verdict.why;
    own->held_for = verdict.tenant;
    if (verdict.why == BEACON_CAP) {
        own->pays_until = now + COMPUTE_LEASE;
        own->cards[card].wants_until = 0;
        return;
    }
    own->cards[card].wants_until = now + COMPUTE_LEASE;
    uint64_t amount = hunger_at(hunger, since) + less_u64(now, max_u64(since, hunger->at));
    *hunger = (struct compute_hunger){min_u64(amount, 2 * STARVED), max_u64(now, hunger->at)};
}
