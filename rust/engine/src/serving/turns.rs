//! Deals out the rows of a step among groups of requests. It touches no tensor.
//!
//! A step takes as long as all its rows together, and every request waits for every step. So while
//! a small group runs beside others, steps are kept short, and the large groups take turns in them.

use std::time::{Duration, Instant};

use super::policy::{Demand, Limits};

/// A group that needs no more rows than this in all is short, and is never made to wait.
const SHORT_ROWS: usize = 192;
/// Steps stay brief for this long after a short group last ran beside bulk work.
const ALERT_TIME: Duration = Duration::from_secs(10);

/// The requests of one caller: a chat's reply, the choices of one request, or a document.
#[derive(Default)]
pub(super) struct Account {
    /// The rows that it has run.
    pub served_rows: usize,
    /// The rows that it is known to need, in running and waiting requests.
    pub pending_rows: usize,
    /// The number of the last step in which it ran.
    pub last_step: u64,
}

impl Account {
    pub fn is_short(&self) -> bool {
        self.served_rows + self.pending_rows <= SHORT_ROWS
    }

    /// Whether it has much to do at once, as a long prompt, a document or many choices have.
    fn is_bulk(&self) -> bool {
        self.pending_rows > SHORT_ROWS
    }
}

/// Remembers that short requests came beside bulk work, since more are then likely to.
#[derive(Default)]
pub(super) struct Alert {
    raised: Option<Instant>,
}

impl Alert {
    pub fn observe<'a>(&mut self, mut accounts: impl Iterator<Item = &'a Account> + Clone) {
        if accounts.clone().any(Account::is_short) && accounts.any(Account::is_bulk) {
            self.raised = Some(Instant::now());
        }
    }

    pub fn is_raised(&self) -> bool {
        self.raised.is_some_and(|raised| raised.elapsed() < ALERT_TIME)
    }

    /// Bulk work that has the model to itself keeps its full steps.
    pub fn apply(&self, limits: Limits) -> Limits {
        if self.is_raised() { limits.brief() } else { limits }
    }
}

/// What a model knows of the steps of others that share its threads.
#[derive(Default)]
pub(super) struct Rivals {
    /// What this model last announced to the pool.
    own_work: usize,
    their_work: usize,
}

impl Rivals {
    /// Whether a step of `work` should wait for `threads`, whose pool shows `work_under_way`.
    pub fn should_wait(&mut self, work: usize, threads: usize, work_under_way: usize) -> bool {
        let is_taken = work_under_way > 0;
        // The pool passes to a waiting model before that wakes, and until then shows our own work.
        if is_taken && work_under_way != self.own_work {
            self.their_work = work_under_way;
        }
        if is_taken && self.their_work > work.saturating_mul(threads) {
            return false;
        }
        self.own_work = work;
        true
    }
}

/// The running requests of a group, as indices into a step's demands.
pub(super) struct Claim<'a> {
    pub account: &'a Account,
    pub requests: Vec<usize>,
}

/// Whether a group would be held up by full steps: a short one, or one that is decoding few rows.
fn is_small(claim: &Claim, demands: &[Demand], limits: &Limits) -> bool {
    claim.account.is_short() || wanted_rows(claim, demands) <= limits.shared_rows / 2
}

fn wanted_rows(claim: &Claim, demands: &[Demand]) -> usize {
    let demands = claim.requests.iter().map(|&request| demands[request]);
    demands.map(|demand| demand.hypotheses * demand.tokens).sum()
}

/// Tokens per hypothesis that each request runs, or `None` if nobody needs short steps.
pub(super) fn deal(
    claims: &mut [Claim],
    demands: &[Demand],
    limits: &Limits,
) -> Option<Vec<usize>> {
    if claims.len() < 2 || !claims.iter().any(|claim| is_small(claim, demands, limits)) {
        return None;
    }
    let mut step = Step { demands, shares: vec![0; demands.len()], outputs: limits.outputs };
    claims.sort_by_key(|claim| (claim.account.last_step, claim.account.served_rows));
    let (short, long): (Vec<_>, Vec<_>) = claims.iter().partition(|claim| claim.account.is_short());

    // Some outputs are always left for the long groups.
    let reserved = long.len().min(limits.outputs / 4);
    step.outputs -= reserved;
    let mut short_rows = 0;
    for claim in &short {
        short_rows += step.give(claim, limits.rows.saturating_sub(short_rows));
    }
    step.outputs += reserved;

    let mut rows = if short.is_empty() {
        // With nobody short to wait for them, all groups advance in every step.
        limits.shared_rows.max(long.len())
    } else {
        // Beyond the replies that are being read, the long groups match the short ones' rows.
        let small = long.iter().filter(|claim| is_small(claim, demands, limits));
        let small_rows: usize = small.map(|claim| wanted_rows(claim, demands)).sum();
        limits.shared_rows.min(small_rows + limits.rows_beside(short_rows))
    };
    let quota = rows.div_ceil(long.len().max(1));
    for most in [quota, usize::MAX] {
        for claim in &long {
            rows = rows.saturating_sub(step.give(claim, most.min(rows)));
        }
    }
    Some(step.shares)
}

struct Step<'a> {
    demands: &'a [Demand],
    shares: Vec<usize>,
    /// The rows of logits that may still be computed.
    outputs: usize,
}

impl Step<'_> {
    /// Gives a group's requests about `rows` more, oldest first, and returns what that cost.
    fn give(&mut self, claim: &Claim, rows: usize) -> usize {
        let mut spent = 0;
        for &request in &claim.requests {
            let demand = self.demands[request];
            if spent >= rows || self.outputs == 0 {
                break;
            }
            let token_cost = demand.hypotheses * demand.weight;
            let mut tokens =
                (demand.tokens - self.shares[request]).min((rows - spent).div_ceil(token_cost));
            let mut outputs = if self.shares[request] == 0 { demand.hypotheses } else { 0 };
            if demand.scores_all {
                tokens = tokens.min(self.outputs);
                outputs = tokens;
            }
            self.shares[request] += tokens;
            self.outputs = self.outputs.saturating_sub(outputs);
            spent += tokens * token_cost;
        }
        spent
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_small_step_does_not_queue_behind_a_large_one_that_is_yet_to_be_announced() {
        let mut rivals = Rivals::default();
        assert!(!rivals.should_wait(10, 2, 1000));
        assert!(rivals.should_wait(10, 2, 0));
        assert!(!rivals.should_wait(10, 2, 10));
        assert!(rivals.should_wait(10, 2, 15));
    }

    #[test]
    fn steps_are_brief_only_once_a_short_group_has_met_bulk_work() {
        let account = |pending_rows| Account { pending_rows, ..Account::default() };
        let limits = || Limits::new(1 << 27, 1 << 27, 50_000, 2);
        let mut alert = Alert::default();
        for pending in [[5000, 5000], [20, 20]] {
            alert.observe(pending.map(account).iter());
            assert_eq!(alert.apply(limits()).rows, limits().rows);
        }
        alert.observe([20, 5000].map(account).iter());
        alert.observe([5000].map(account).iter());
        assert!(alert.apply(limits()).rows < limits().rows / 4);
    }

    #[test]
    fn a_short_request_runs_in_every_step_and_nobody_starves() {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(3);
        let limits = Limits::new(1 << 27, 1 << 27, 50_000, 2);
        for _ in 0..200 {
            let demand = |tokens| Demand { hypotheses: 1, tokens, scores_all: false, weight: 1 };
            let mut demands = vec![demand(1)];
            let mut members = vec![vec![0]];
            let mut accounts = vec![Account::default()];
            for _ in 0..random.random_range(1..60) {
                let tokens =
                    if random.random_bool(0.3) { random.random_range(300..9000) } else { 1 };
                let count = if random.random_bool(0.2) { 128 } else { 1 };
                members.push((demands.len()..demands.len() + count).collect());
                demands.extend(vec![demand(tokens); count]);
                accounts.push(Account { served_rows: 1000, ..Account::default() });
            }
            for step in 1..=16 {
                let claim = |(account, requests): (_, &Vec<_>)| Claim {
                    account,
                    requests: requests.clone(),
                };
                let mut claims: Vec<_> = accounts.iter().zip(&members).map(claim).collect();
                let shares = deal(&mut claims, &demands, &limits).unwrap();
                assert_eq!(shares[0], 1);
                assert!(shares.iter().sum::<usize>() <= 1 + limits.shared_rows);
                for (account, requests) in accounts.iter_mut().zip(&members) {
                    if requests.iter().any(|&request| shares[request] > 0) {
                        account.last_step = step;
                    }
                }
            }
            assert!(accounts.iter().all(|account| account.last_step > 0));
        }
    }
}
