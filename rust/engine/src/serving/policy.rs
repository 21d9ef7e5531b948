//! How much work goes into a step. It touches no tensor.

/// A step should end within a fraction of a second, since cancelling waits for it.
const PRODUCTS_PER_STEP: usize = 200_000_000_000;
/// Nor should it take much longer than this many rows of a short context, since newcomers do too.
const SHORT_CONTEXT_ROWS: usize = 384;
/// A step of so many rows takes about four times as long as one of a single row.
const SHARED_ROWS_PER_THREAD: usize = 8;
/// While short requests come beside bulk work, a step has at most so many times the shared rows.
const BRIEF_STEP_FACTOR: usize = 3;
/// Up to so many rows beside a short request slow it by less than half.
const SPARE_ROWS_PER_THREAD: usize = 2;
/// Fewer rows leave a product waiting for memory; more no longer fit the caches.
const STEP_ROWS: std::ops::RangeInclusive<usize> = 48..=288;
/// A step of a mixture has up to so many rows, since each expert gets only a few of them.
pub(super) const MOST_STEP_ROWS: usize = 576;
const LOGIT_BYTES_PER_THREAD: usize = 24 << 20;
const HYPOTHESES_PER_THREAD: std::ops::RangeInclusive<usize> = 24..=96;
/// Each sentence brings its source's keys and values, which every step reads. With more than this,
/// they push the weights out of the shared cache.
const SENTENCES_PER_THREAD: usize = 32;
/// With these many rows, a lane's activations stay in its core's own cache.
pub(super) const LANE_ROWS: std::ops::RangeInclusive<usize> = 8..=144;
/// Up to this many rows cost little more than one.
const CHEAP_ROWS: usize = 12;
/// With so many decoding rows and the prompts that follow them, a step no longer waits for memory.
const BUSY_ROWS_PER_THREAD: usize = 8;
/// Running requests may take so much cache for the little speed that more rows than that still give.
const SPARE_CACHE_BYTES: usize = 512 << 20;

pub(super) struct Limits {
    /// Rows of a step, unless more than this are decoding.
    pub rows: usize,
    /// Rows of a step for the groups that a small one runs beside.
    pub shared_rows: usize,
    /// Those of them that bulk work gets even beside a single short request.
    spare_rows: usize,
    /// Rows whose logits are computed in one step, and so hypotheses that run at once.
    pub outputs: usize,
    /// Hypotheses of one group that run at once.
    pub group_hypotheses: usize,
    /// Translations that run at once.
    pub sentences: usize,
    /// Source tokens that are encoded between two steps.
    pub source_rows: usize,
}

impl Limits {
    /// One token takes `least_cost` products with no context, and `row_cost` with the longest one.
    /// `row_logits` logits are held for it.
    pub fn new(least_cost: usize, row_cost: usize, row_logits: usize, threads: usize) -> Self {
        let affordable = (PRODUCTS_PER_STEP / row_cost).max(*STEP_ROWS.start());
        let responsive = (SHORT_CONTEXT_ROWS * least_cost / row_cost).max(*STEP_ROWS.start());
        let outputs = LOGIT_BYTES_PER_THREAD / (row_logits * size_of::<f32>());
        Self {
            rows: affordable.min(responsive).min(*STEP_ROWS.end()),
            shared_rows: threads * SHARED_ROWS_PER_THREAD,
            spare_rows: threads * SPARE_ROWS_PER_THREAD,
            outputs: threads
                * outputs.clamp(*HYPOTHESES_PER_THREAD.start(), *HYPOTHESES_PER_THREAD.end()),
            group_hypotheses: usize::MAX,
            sentences: threads * SENTENCES_PER_THREAD,
            source_rows: affordable.min(4 * LANE_ROWS.end() * threads),
        }
    }

    /// For a model whose experts each get one row in `sparsity`.
    pub fn with_sparsity(self, sparsity: usize, row_cost: usize) -> Self {
        let affordable = (2 * PRODUCTS_PER_STEP / row_cost).max(self.rows);
        Self { rows: (self.rows * sparsity).min(affordable).min(MOST_STEP_ROWS), ..self }
    }

    /// For when the running requests have `bytes` of cache. A large group then runs only enough
    /// of them to keep the threads busy.
    pub fn with_cache(self, bytes: usize, sparsity: usize, threads: usize) -> Self {
        if bytes <= SPARE_CACHE_BYTES {
            return self;
        }
        Self { group_hypotheses: BUSY_ROWS_PER_THREAD * threads * sparsity, ..self }
    }

    /// For when a short request may arrive at any moment, and will wait for the step under way.
    pub fn brief(self) -> Self {
        let rows = BRIEF_STEP_FACTOR * self.shared_rows;
        Self { rows: self.rows.min(rows), source_rows: self.source_rows.min(rows), ..self }
    }

    /// The rows of a step for bulk work, beside so many rows of short requests.
    pub fn rows_beside(&self, short_rows: usize) -> usize {
        short_rows.clamp(self.spare_rows, self.shared_rows)
    }

    /// How many more sentences of so many `beams` to start. Those of a long job are let in
    /// several at a time, which the encoder runs better.
    pub fn sentences_to_start(&self, running: usize, waiting: usize, beams: usize) -> usize {
        let most = self.sentences.min(self.outputs / beams).max(1);
        let free = most.saturating_sub(running);
        if free >= waiting.min(most / 4) { free } else { 0 }
    }
}

/// The rows of a step that one thread runs alone.
pub(super) fn affordable_in_a_lane(row_cost: usize) -> usize {
    PRODUCTS_PER_STEP / 4 / row_cost
}

/// What a step of `rows` costs, in products. A few rows take as long as reading the weights does.
pub(super) fn work(rows: usize, row_cost: usize) -> usize {
    rows.max(CHEAP_ROWS / 2).saturating_mul(row_cost)
}

/// Cuts requests of so many `rows` each into lanes, and returns the requests in each. A lane is
/// one thread's batch of its own, which spares it all waiting for the others and all traffic
/// between their caches. Where that would leave a thread too little, there is one lane for all.
pub(super) fn lanes(rows: &[usize], threads: usize) -> Vec<usize> {
    let total: usize = rows.iter().sum();
    let count = total.div_ceil(*LANE_ROWS.end()).next_multiple_of(threads);
    if total < threads * *LANE_ROWS.start() || rows.iter().any(|&rows| 2 * threads * rows > total) {
        return vec![rows.len()];
    }
    let (mut lanes, mut before) = (vec![0; count], 0);
    for rows in rows {
        lanes[((before + rows / 2) * count / total).min(count - 1)] += 1;
        before += rows;
    }
    lanes
}

/// The logits of each of `rows` that are computed and searched at a time. A team would wait for its
/// slowest thread after every part, so it takes as many as the shared cache holds.
pub(super) fn streamed_width(rows: usize, threads: usize) -> usize {
    let bytes = if threads == 1 { 256 << 10 } else { threads << 21 };
    (bytes / size_of::<f32>()).div_ceil(rows.max(1))
}

/// What a running request has waiting.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub hypotheses: usize,
    /// Tokens of each. Several hypotheses have one each.
    pub tokens: usize,
    /// Whether every token needs its logits, not only the last.
    pub scores_all: bool,
    /// What one of its rows costs, in rows with no context.
    pub weight: usize,
}

/// Tokens per hypothesis that each request runs. Decoding never waits for a prompt. Prompts share
/// the rows that are left: the oldest gets half, and the rest goes to the shortest first.
pub(super) fn allot(demands: &[Demand], limits: &Limits) -> Vec<usize> {
    let mut shares: Vec<_> = demands.iter().map(|demand| usize::from(demand.tokens == 1)).collect();
    let decoding = demands.iter().filter(|demand| demand.tokens == 1);
    let decoding_rows: usize = decoding.map(|demand| demand.hypotheses).sum();
    let mut rows = limits.rows.saturating_sub(decoding_rows).max(*STEP_ROWS.start());
    let mut outputs = limits.outputs;

    let mut prompts: Vec<_> = (0..demands.len()).filter(|&index| shares[index] == 0).collect();
    let oldest = prompts.first().map(|&index| (index, rows / 2));
    prompts.sort_by_key(|&index| demands[index].tokens);
    let shortest_first = prompts.into_iter().map(|index| (index, usize::MAX));
    for (index, most) in oldest.into_iter().chain(shortest_first) {
        let mut more = (demands[index].tokens - shares[index]).min(most).min(rows);
        if demands[index].scores_all {
            more = more.min(outputs);
            outputs -= more;
        }
        shares[index] += more;
        rows -= more;
    }
    shares
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_group_is_held_back_only_once_its_cache_is_large() {
        let most = |bytes, sparsity| {
            Limits::new(1 << 30, 1 << 30, 50_000, 2).with_cache(bytes, sparsity, 2).group_hypotheses
        };
        assert!(most(100 << 20, 1) > 1000);
        assert!((16..=32).contains(&most(1 << 30, 1)));
        assert_eq!(most(1 << 30, 8), 8 * most(1 << 30, 1));
    }

    #[test]
    fn lanes_hold_every_request_and_about_equal_rows() {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(2);
        for _ in 0..500 {
            let rows: Vec<_> =
                (0..random.random_range(0..90)).map(|_| random.random_range(1..=40)).collect();
            let (lanes, mut rest) = (lanes(&rows, random.random_range(1..9)), rows.as_slice());
            let even = rows.iter().sum::<usize>() / lanes.len();
            for &count in &lanes {
                assert!(
                    rest.split_off(..count).unwrap().iter().sum::<usize>().abs_diff(even) <= 41
                );
            }
            assert!(rest.is_empty());
        }
    }

    #[test]
    fn decoding_always_runs_and_the_oldest_prompt_always_advances() {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(1);
        for _ in 0..500 {
            let limits = Limits::new(
                1 << 20,
                random.random_range(1 << 20..1 << 34),
                random.random_range(1..300_000),
                2,
            );
            let demand = |_| match random.random_bool(0.7) {
                true => Demand {
                    hypotheses: random.random_range(1..9),
                    tokens: 1,
                    scores_all: false,
                    weight: 1,
                },
                false => Demand {
                    hypotheses: 1,
                    tokens: random.random_range(2..900),
                    scores_all: random.random(),
                    weight: 1,
                },
            };
            let demands: Vec<_> = (0..30).map(demand).collect();
            let shares: Vec<_> = demands.iter().zip(allot(&demands, &limits)).collect();
            assert!(shares.iter().all(
                |&(demand, share)| share <= demand.tokens && (demand.tokens > 1 || share == 1)
            ));
            let prompts = || shares.iter().filter(|(demand, _)| demand.tokens > 1);
            assert!(prompts().next().is_none_or(|&(_, share)| share > 0));
            assert!(prompts().map(|(_, share)| share).sum::<usize>() <= limits.rows);
            assert!(
                prompts()
                    .filter(|(demand, _)| demand.scores_all)
                    .map(|(_, share)| share)
                    .sum::<usize>()
                    <= limits.outputs
            );
        }
    }
}
