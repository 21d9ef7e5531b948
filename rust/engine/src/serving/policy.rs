//! How much work goes into a step. It touches no tensor.

/// A step should end within a fraction of a second, since cancelling waits for it.
const PRODUCTS_PER_STEP: usize = 200_000_000_000;
/// Fewer rows leave a product waiting for memory; more no longer fit the caches.
const STEP_ROWS: std::ops::RangeInclusive<usize> = 48..=288;
const LOGIT_BYTES: usize = 24 << 20;
const MAX_HYPOTHESES: usize = 192;
/// Up to this many rows cost little more than one, so guesses are nearly free.
const CHEAP_ROWS: usize = 12;

pub(super) struct Limits {
    /// Rows of a step, unless more than this are decoding.
    pub rows: usize,
    /// Rows whose logits are computed in one step, and so hypotheses that run at once.
    pub outputs: usize,
}

impl Limits {
    /// `row_cost` is the products that one token takes.
    pub fn new(row_cost: usize, vocabulary: usize) -> Self {
        Self {
            rows: (PRODUCTS_PER_STEP / row_cost.max(1)).clamp(*STEP_ROWS.start(), *STEP_ROWS.end()),
            outputs: (LOGIT_BYTES / (vocabulary * size_of::<f32>()))
                .clamp(*STEP_ROWS.start(), MAX_HYPOTHESES),
        }
    }
}

/// What a running request has waiting.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub hypotheses: usize,
    /// Tokens of each. Several hypotheses have one each.
    pub tokens: usize,
    /// Whether every token needs its logits, not only the last.
    pub scores_all: bool,
}

/// Tokens per hypothesis that each request runs. Decoding never waits for a prompt: prompts
/// share the rows that are left, oldest first.
pub(super) fn allot(demands: &[Demand], limits: &Limits) -> Vec<usize> {
    let decoding: usize =
        demands.iter().filter(|demand| demand.tokens == 1).map(|demand| demand.hypotheses).sum();
    let (mut rows, mut outputs) =
        (limits.rows.saturating_sub(decoding).max(*STEP_ROWS.start()), limits.outputs);
    let share = |demand: &Demand| {
        if demand.tokens == 1 {
            return 1;
        }
        let tokens = demand.tokens.min(rows).min(if demand.scores_all { outputs } else { rows });
        rows -= tokens;
        outputs -= if demand.scores_all { tokens } else { 0 };
        tokens
    };
    demands.iter().map(share).collect()
}

/// Guessed tokens that each of `drafters` may add to a step of `rows`.
pub(super) fn draft_limit(rows: usize, drafters: usize) -> usize {
    CHEAP_ROWS.saturating_sub(rows) / drafters.max(1)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn decoding_always_runs_and_the_oldest_prompt_always_advances() {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(1);
        for _ in 0..500 {
            let limits =
                Limits::new(random.random_range(1..1 << 34), random.random_range(1..300_000));
            let demand = |_| match random.random_bool(0.7) {
                true => {
                    Demand { hypotheses: random.random_range(1..9), tokens: 1, scores_all: false }
                }
                false => Demand {
                    hypotheses: 1,
                    tokens: random.random_range(2..900),
                    scores_all: random.random(),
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
