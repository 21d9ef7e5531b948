//! Runs the requests of a step through the transformer.

use dragoman_kernels::Team;
use parking_lot::Mutex;

use super::policy;
use super::request::{Request, Scoring};
use crate::error::contain;
use crate::model::{Transformer, Workspace};
use crate::search::Sieve;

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
                    team.for_each(requests, |request| request.prepare_output(transformer));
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
    batch.sort_by_key(|request| request.scoring());
    let outputs =
        |request: &&mut Request| (request.outputs() * request.hypotheses.len(), request.scoring());
    let outputs: Vec<_> = batch.iter().map(outputs).collect();
    let mut sieves: Vec<_> = batch.iter().flat_map(|request| request.sieves()).collect();
    let mut runs: Vec<_> = batch.iter_mut().flat_map(|request| request.runs()).collect();
    transformer.decode(team, workspace, &mut runs);

    let (isa, rows) = (team.isa(), sieves.len());
    let width = policy::sifted_width(rows, team.threads()).next_multiple_of(Sieve::PART);
    transformer.score_in_parts(team, workspace, rows, width, |team, part| {
        let rows = part.chunks_mut(part.len() / rows);
        let mut pairs: Vec<_> = sieves.iter_mut().zip(rows).collect();
        team.for_each(&mut pairs, |(sieve, row)| sieve.add(isa, row));
    });
    let whole = outputs.iter().filter(|output| output.1 == Scoring::Whole).map(|output| output.0);
    transformer.score_rows(team, workspace, rows..rows + whole.sum::<usize>());

    let (mut states, mut logits) = (&*workspace.hidden, &mut *workspace.logits);
    let (mut sieves, mut ready) = (sieves.as_mut_slice(), Vec::with_capacity(batch.len()));
    for (request, (count, scoring)) in
        batch.iter_mut().zip(outputs).filter(|(_, output)| output.0 > 0)
    {
        let count_if = |wanted| if scoring == wanted { count } else { 0 };
        let own = (
            states.split_off(..count * transformer.width),
            logits.split_off_mut(..count_if(Scoring::Whole) * transformer.output.outputs()),
            sieves.split_off_mut(..count_if(Scoring::Sifted)),
        );
        let (Some(states), Some(logits), Some(sieves)) = own else {
            unreachable!("all are counted")
        };
        ready.push((request, states, logits, sieves));
    }
    team.for_each(&mut ready, |(request, states, logits, sieves)| {
        request.failure =
            contain(|| request.advance(isa, transformer, states, logits, sieves)).err();
    });
}
