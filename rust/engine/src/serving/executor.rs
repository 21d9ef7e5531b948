//! Runs the requests of a step through the transformer.

use dragoman_kernels::Team;
use parking_lot::Mutex;

use super::policy;
use super::request::Request;
use crate::error::contain;
use crate::model::{Transformer, Workspace};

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
                let sources = requests
                    .iter_mut()
                    .map(|request| (request.source.as_slice(), &mut request.encoded));
                let failure = transformer
                    .encode(team, workspace, &mut sources.collect::<Vec<_>>())
                    .err()
                    .map(crate::Error::from);
                requests.iter_mut().for_each(|request| request.failure.clone_from(&failure));
                if transformer.shortlist.is_some() {
                    let isa = team.isa();
                    team.for_each(requests, |request| request.prepare_output(isa, transformer));
                }
            },
        );
    }

    /// Runs each request's share of the step, and lets it choose its next tokens.
    pub fn decode(&self, team: &mut Team, transformer: &Transformer, requests: &mut [Request]) {
        let mut batch: Vec<_> = requests
            .iter_mut()
            .filter(|request| request.share > 0 && request.failure.is_none())
            .collect();
        let rows: Vec<_> =
            batch.iter().map(|request| request.share * request.hypotheses.len()).collect();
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

    fn in_lanes<T: Send>(
        &self,
        team: &mut Team,
        mut items: &mut [T],
        lanes: Vec<usize>,
        work: impl Fn(&mut Team, &mut Workspace, &mut [T]) + Sync,
    ) {
        let run = |team: &mut Team, items: &mut [T]| {
            let mut workspace = self.workspaces.lock().pop().unwrap_or_default();
            work(team, &mut workspace, items);
            self.workspaces.lock().push(workspace);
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

fn decode(
    team: &mut Team,
    workspace: &mut Workspace,
    transformer: &Transformer,
    batch: &mut [&mut Request],
) {
    batch.sort_by_key(|request| !request.needs_logits());
    let counts = |request: &&mut Request| {
        let outputs = request.outputs() * request.hypotheses.len();
        (outputs, if request.needs_logits() { outputs } else { 0 })
    };
    let counts: Vec<_> = batch.iter().map(counts).collect();
    let mut runs: Vec<_> = batch.iter_mut().flat_map(|request| request.runs()).collect();
    transformer.decode(team, workspace, &mut runs, counts.iter().map(|count| count.1).sum());

    let (mut states, mut logits) = (&*workspace.hidden, &mut *workspace.logits);
    let mut ready = Vec::with_capacity(batch.len());
    for (request, (outputs, logit_rows)) in
        batch.iter_mut().zip(counts).filter(|(_, count)| count.0 > 0)
    {
        let own_states = states.split_off(..outputs * transformer.width).expect("one per output");
        let own_logits = logits
            .split_off_mut(..logit_rows * transformer.output.outputs())
            .expect("one per output");
        ready.push((request, own_states, own_logits));
    }
    let isa = team.isa();
    team.for_each(&mut ready, |(request, states, logits)| {
        request.failure = contain(|| request.advance(isa, transformer, states, logits)).err();
    });
}
