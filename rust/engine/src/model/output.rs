//! From final states to logits.

use std::ops::Range;

use dragoman_kernels::{Epilogue, Team, project, project_in_parts, soft_cap};

use super::{Transformer, Workspace};

impl Transformer {
    /// Leaves the logits of some of the workspace's final states in `workspace.logits`.
    pub fn score_rows(&self, team: &mut Team, workspace: &mut Workspace, rows: Range<usize>) {
        let logits = workspace.logits.resize(rows.len() * self.output.outputs());
        let states = &workspace.hidden[rows.start * self.width..rows.end * self.width];
        let product = self.output.to(Epilogue::Scale(self.logit_scale), logits);
        project(team, &mut workspace.sublayer.products, states, [product]);
        self.cap(team, logits);
    }

    /// Gives `visit` the logits of the first `rows` final states, `width` tokens at a time.
    pub fn score_in_parts(
        &self,
        team: &mut Team,
        workspace: &mut Workspace,
        rows: usize,
        width: usize,
        mut visit: impl FnMut(&mut Team, &mut [f32]),
    ) {
        let Workspace { hidden, logits, sublayer, .. } = workspace;
        let layer = (&*self.output, self.logit_scale);
        let states = &hidden[..rows * self.width];
        project_in_parts(
            team,
            &mut sublayer.products,
            states,
            layer,
            (width, logits),
            |team, part| {
                self.cap(team, part);
                visit(team, part);
            },
        );
    }

    fn cap(&self, team: &mut Team, logits: &mut [f32]) {
        if let Some(cap) = self.logit_cap {
            let isa = team.isa();
            team.for_chunks(logits, 1 << 14, |_, logits| soft_cap(isa, logits, cap));
        }
    }
}
