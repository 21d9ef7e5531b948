//! What a step of so many rows costs on this machine, in steps of one row.
//!
//! It is learned from the ratio of each step's time to that of the step before. Whatever slows both
//! alike, such as a long context or another process, then leaves no trace.

/// Guesses may fill a step up to this many rows.
pub(super) const MOST_ROWS: usize = 48;
/// Until it is measured, a step is taken to wait for memory below so many rows, and for arithmetic above.
const PRIOR_KNEE_ROWS: f32 = 6.0;
/// An estimate follows about this many of its latest measurements.
const HORIZON: f32 = 24.0;
/// A time that is further off than this, as a logarithm, was probably disturbed. The bound narrows
/// as a cost becomes certain.
const MOST_ERROR: std::ops::RangeInclusive<f32> = 0.1..=0.3;
/// The share of a sure row's cost by which the estimate for a row that was measured once may be high.
const DOUBT: f32 = 0.1;

#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// The rows that are no guesses, and all rows.
    pub sure_rows: usize,
    pub rows: usize,
    pub seconds: f32,
}

#[derive(Clone, Copy)]
struct Growth {
    /// Of the factor by which one more row lengthens a step.
    logarithm: f32,
    measurements: f32,
}

impl Growth {
    fn uncertainty(&self) -> f32 {
        self.measurements.recip()
    }
}

pub(super) struct StepCosts {
    /// From one row to two, from two to three, and so on.
    growths: [Growth; MOST_ROWS - 1],
    /// Of one row, of two, and so on.
    costs: [f32; MOST_ROWS],
    previous: Option<Timing>,
}

impl Default for StepCosts {
    fn default() -> Self {
        let logarithm = |rows: usize| (rows as f32 / PRIOR_KNEE_ROWS).powi(3).ln_1p() / 3.0;
        let prior = |index| Growth {
            logarithm: logarithm(index + 2) - logarithm(index + 1),
            measurements: 1.0,
        };
        let mut costs =
            Self { growths: std::array::from_fn(prior), costs: [1.0; MOST_ROWS], previous: None };
        costs.accumulate();
        costs
    }
}

impl StepCosts {
    pub fn of(&self, rows: usize) -> f32 {
        let most = self.costs[MOST_ROWS - 1];
        *self.costs.get(rows.max(1) - 1).unwrap_or(&(most * rows as f32 / MOST_ROWS as f32))
    }

    /// The least that it may cost to extend a step from `rows` by `more`. With the likeliest cost,
    /// a row that was once measured too high would never run, and so never be measured again.
    pub fn least_of_more(&self, sure_rows: usize, rows: usize, more: usize) -> f32 {
        let last = self.growths.get(rows + more - 2);
        let doubt = DOUBT * last.map_or(0.0, Growth::uncertainty).sqrt();
        let margin = doubt * self.of(rows) / sure_rows as f32;
        (self.of(rows + more) - self.of(rows) - margin).max(0.0)
    }

    pub fn learn(&mut self, timing: Timing) {
        let Some(previous) = self.previous.replace(timing) else { return };
        let [short, long] =
            if timing.rows < previous.rows { [timing, previous] } else { [previous, timing] };
        if short.sure_rows != long.sure_rows || long.rows > MOST_ROWS || short.seconds <= 0.0 {
            return;
        }
        let between = &mut self.growths[short.rows - 1..long.rows - 1];
        let expected: f32 = between.iter().map(|growth| growth.logarithm).sum();
        let uncertainty: f32 = between.iter().map(Growth::uncertainty).sum();
        let (narrowest, widest) = MOST_ERROR.into_inner();
        let bound = (widest * uncertainty.sqrt()).clamp(narrowest, widest);
        let error = ((long.seconds / short.seconds).ln() - expected).clamp(-bound, bound);
        // The least certain take most of the correction. The measurement's own uncertainty is 1/2.
        let uncertainty = uncertainty + 0.5;
        let share = (between.len() as f32).recip();
        for growth in between {
            growth.logarithm += error * growth.uncertainty() / uncertainty;
            growth.measurements = (growth.measurements + share).min(2.0 * HORIZON);
        }
        self.accumulate();
    }

    fn accumulate(&mut self) {
        let mut logarithm = 0.0;
        for (index, growth) in self.growths.iter().enumerate() {
            logarithm += growth.logarithm;
            self.costs[index + 1] = logarithm.exp().max(self.costs[index]);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_row_is_given_the_benefit_of_the_doubt_until_it_is_well_measured() {
        let mut costs = StepCosts::default();
        let mut margins = Vec::new();
        for rows in [1, 2].into_iter().cycle().take(100) {
            costs.learn(Timing { sure_rows: 1, rows, seconds: 3.0 + rows as f32 });
            margins.push(costs.of(2) - costs.of(1) - costs.least_of_more(1, 1, 1));
        }
        assert!(margins[2] > 0.05 && margins[99] < 0.02, "{margins:?}");
    }

    #[test]
    fn costs_are_found_through_noise_stalls_and_a_change_of_pace() {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let machines: [fn(f32) -> f32; 3] = [|_| 1.0, |rows| rows, |rows| (rows / 3.0).max(1.0)];
        for cost in machines {
            let mut costs = StepCosts::default();
            for step in 0..600 {
                let rows = random.random_range(1..=6);
                let pace = if step < 500 { 0.01 } else { 0.03 };
                let stall = if random.random_bool(0.02) { 10.0 } else { 1.0 };
                let seconds = cost(rows as f32) * pace * stall * random.random_range(0.97..1.03);
                costs.learn(Timing { sure_rows: 1, rows, seconds });
            }
            for rows in 1..=6 {
                assert!((costs.of(rows) / cost(rows as f32) - 1.0).abs() < 0.08, "{rows}");
            }
        }
    }
}
