//! Runs the requests of a step through the transformer.

use dragoman_kernels::Team;
use parking_lot::Mutex;

use super::policy;
use super::request::{Request, Scoring, Task};
use crate::error::contain;
use crate::model::{Transformer, Workspace};
use crate::search::StreamingTopK;

#[derive(Default)]
pub(super) struct Executor {
    /// As many as lanes have run at once.
    workspaces: Mutex<Vec<Workspace>>,
}

impl Executor {
    /// Encodes the sources of requests that were just admitted.
    pub fn encode(&self, team: &mut Team, transformer: &Transformer, requests: &mut [Request]) {
        let rows: Vec<_> = requests.iter().map(|request| request.source.len()).collect();
        self.in_lanes(
            team,
            requests,
            policy::lanes(&rows, team.threads()),
            |team, workspace, requests| {
                if transformer.head.is_some() {
                    return summarize(team, workspace, transformer, requests);
                }
                let sources = requests
                    .iter_mut()
                    .map(|request| (request.source.as_slice(), &mut request.encoded));
                let failure = transformer
                    .encode(team, workspace, &mut sources.collect::<Vec<_>>())
                    .err()
                    .map(crate::Error::from);
                requests.iter_mut().for_each(|request| request.failure.clone_from(&failure));
                if transformer.shortlist.is_some() {
                    team.for_each(requests, |request| request.prepare_output(transformer));
                }
            },
        );
    }

    /// Runs each request's share of the step, and lets it choose its next tokens.
    pub fn decode(&self, team: &mut Team, transformer: &Transformer, requests: &mut [Request]) {
        let mut batch: Vec<_> =
            requests.iter_mut().filter(|request| request.takes_part()).collect();
        let rows: Vec<_> = batch.iter().map(|request| request.rows()).collect();
        // Each lane reads all weights, which only those of a translation model are small enough for.
        let lanes = if transformer.encoder.is_some() {
            policy::lanes(&rows, team.threads())
        } else {
            vec![rows.len()]
        };
        self.in_lanes(team, &mut batch, lanes, |team, workspace, batch| {
            decode(team, workspace, transformer, batch)
        });
    }

    pub fn with_workspace(&self, work: impl FnOnce(&mut Workspace)) {
        let mut workspace = self.workspaces.lock().pop().unwrap_or_default();
        work(&mut workspace);
        self.workspaces.lock().push(workspace);
    }

    fn in_lanes<T: Send>(
        &self,
        team: &mut Team,
        mut items: &mut [T],
        lanes: Vec<usize>,
        work: impl Fn(&mut Team, &mut Workspace, &mut [T]) + Sync,
    ) {
        let run = |team: &mut Team, items: &mut [T]| {
            self.with_workspace(|workspace| work(team, workspace, items))
        };
        let lanes = lanes.into_iter().filter(|&count| count > 0);
        let mut lanes: Vec<_> =
            lanes.map(|count| items.split_off_mut(..count).expect("all are counted")).collect();
        let isa = team.isa();
        match &mut lanes[..] {
            [only] => run(team, only),
            lanes => team.for_each(lanes, |lane| run(&mut Team::solo(isa), lane)),
        }
    }
}

fn summarize(
    team: &mut Team,
    workspace: &mut Workspace,
    transformer: &Transformer,
    requests: &mut [Request],
) {
    let texts: Vec<_> = requests.iter().filter_map(Request::text).collect();
    let result = transformer.summarize(team, workspace, &texts).map_err(crate::Error::from);
    let count = requests.len();
    for (index, request) in requests.iter_mut().enumerate() {
        match (&result, &mut request.task) {
            (Ok(vectors), Task::Summarize(summary)) => {
                let outputs = vectors.len() / count;
                summary.values = vectors[index * outputs..][..outputs].into();
            }
            _ => request.failure = result.as_ref().err().cloned(),
        }
    }
}

fn decode(
    team: &mut Team,
    workspace: &mut Workspace,
    transformer: &Transformer,
    batch: &mut [&mut Request],
) {
    batch.sort_by_key(|request| request.scoring());
    let counts: Vec<_> =
        batch.iter().map(|request| request.outputs() * request.hypotheses.len()).collect();
    let mut top_ks: Vec<_> = batch.iter().flat_map(|request| request.top_ks()).collect();
    let computed: Vec<_> =
        batch.iter().map(|request| request.final_states() * request.hypotheses.len()).collect();
    let mut runs: Vec<_> = batch.iter_mut().flat_map(|request| request.runs()).collect();
    transformer.decode(team, workspace, &mut runs);
    give_states_to_drafts(workspace, transformer.width, batch, &computed, &counts);

    let rows = |request: &Request, count: usize, scoring| {
        if request.scoring() == scoring { count } else { 0 }
    };
    let whole: usize = batch
        .iter()
        .zip(&counts)
        .map(|(request, &count)| rows(request, count, Scoring::Whole))
        .sum();
    stream_logits(team, workspace, transformer, &mut top_ks);
    transformer.score_rows(team, workspace, top_ks.len()..top_ks.len() + whole);

    let (mut states, mut logits) = (&*workspace.hidden, &mut *workspace.logits);
    let (mut top_ks, mut ready) = (top_ks.as_mut_slice(), Vec::with_capacity(batch.len()));
    for (request, count) in batch.iter_mut().zip(counts).filter(|&(_, count)| count > 0) {
        let [streamed, whole] =
            [Scoring::Streamed, Scoring::Whole].map(|scoring| rows(request, count, scoring));
        ready.push((
            request,
            states.split_off(..count * transformer.width).expect("counted"),
            logits.split_off_mut(..whole * transformer.output.outputs()).expect("counted"),
            top_ks.split_off_mut(..streamed).expect("counted"),
        ));
    }
    let isa = team.isa();
    team.for_each(&mut ready, |(request, states, logits, top_ks)| {
        request.failure =
            contain(|| request.advance(isa, transformer, states, logits, top_ks)).err();
    });
    for hypothesis in batch.iter_mut().flat_map(|request| &mut request.hypotheses) {
        transformer.replay_journal(team, workspace, &mut hypothesis.state);
    }
}

/// Shows each request's `computed` final states to its draft, and leaves only its last `outputs`.
fn give_states_to_drafts(
    workspace: &mut Workspace,
    width: usize,
    batch: &mut [&mut Request],
    computed: &[usize],
    outputs: &[usize],
) {
    let (mut end, mut kept) = (0, 0);
    for ((request, computed), outputs) in batch.iter_mut().zip(computed).zip(outputs) {
        let states = &workspace.hidden[end..][..computed * width];
        request.draft.keep_states(request.hypotheses[0].state.tokens, states, width);
        end += states.len();
        let start = end - outputs * width;
        if start > kept {
            workspace.hidden.copy_within(start..end, kept);
        }
        kept += end - start;
    }
}

/// Runs the logits of the workspace's first final states through one streaming top-k each.
fn stream_logits(
    team: &mut Team,
    workspace: &mut Workspace,
    transformer: &Transformer,
    top_ks: &mut [StreamingTopK],
) {
    let (isa, rows) = (team.isa(), top_ks.len());
    let width = policy::streamed_width(rows, team.threads()).next_multiple_of(StreamingTopK::PART);
    transformer.score_in_parts(team, workspace, rows, width, |team, part| {
        let mut pairs: Vec<_> = top_ks.iter_mut().zip(part.chunks_mut(part.len() / rows)).collect();
        team.for_each(&mut pairs, |(top_k, logits)| top_k.add(isa, logits));
    });
}
