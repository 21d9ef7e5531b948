//! A mixture of experts: each row goes through the few perceptrons that a router picks for it.

use dragoman_kernels::{Epilogue, Team, project, softmax, top_k};

use super::Experts;
use super::forward::{SublayerBuffers, add};

impl Experts {
    /// Leaves the result, `[rows, width]`, in `buffers.inner`.
    pub fn apply(&self, team: &mut Team, buffers: &mut SublayerBuffers, input: &[f32]) {
        // Attention's buffers are free here.
        let SublayerBuffers {
            inner: total,
            queries: gathered,
            keys: expanded,
            values: results,
            products,
            ..
        } = buffers;
        let (isa, width, count) = (team.isa(), self.router.inputs(), self.experts.len());
        let scores = results.resize(input.len() / width * count);
        project(team, products, input, [self.router.to(Epilogue::Store, scores)]);

        // (expert, row, weight). A row's terms are added in the order of the experts.
        let mut routes = Vec::new();
        for (row, scores) in scores.chunks_mut(count).enumerate() {
            softmax(isa, scores, 1.0);
            let chosen = top_k(isa, scores, self.routing.experts_per_token);
            let sum = if self.routing.normalized {
                chosen.iter().map(|choice| choice.1).sum()
            } else {
                1.0
            };
            routes.extend(
                chosen.iter().map(|&(expert, weight)| (expert as usize, row, weight / sum)),
            );
        }
        routes.sort_by_key(|route| route.0);

        total.resize(input.len()).fill(0.0);
        for routes in routes.chunk_by(|first, second| first.0 == second.0) {
            for (slot, &(_, row, _)) in
                gathered.resize(routes.len() * width).chunks_mut(width).zip(routes)
            {
                slot.copy_from_slice(&input[row * width..][..width]);
            }
            let down = self.experts[routes[0].0].expand(team, products, gathered, expanded);
            project(
                team,
                products,
                expanded,
                [down.to(Epilogue::Store, results.resize(gathered.len()))],
            );
            for (result, &(_, row, weight)) in results.chunks(width).zip(routes) {
                add(&mut total[row * width..], result, weight);
            }
        }
    }
}
