//! Which waiting request starts next. It touches neither tensors nor pages.

use std::collections::{BTreeMap, VecDeque};

use super::policy::Limits;
use super::request::{GroupId, Request};
use super::turns::Account;

/// Groups that start in spite of the limits may take the running hypotheses to this many times them.
const OVERBOOKING: usize = 4;

/// The requests that have not started, and the account of each group that has work.
#[derive(Default)]
pub(super) struct Queue {
    /// The inputs of each job, oldest job first. None is empty.
    jobs: Vec<Waiting>,
    pub accounts: BTreeMap<GroupId, Account>,
    steps: u64,
}

struct Waiting {
    requests: VecDeque<Request>,
    /// What the requests are known to need.
    rows: usize,
}

impl Waiting {
    fn next(&self) -> &Request {
        &self.requests[0]
    }
}

/// What is running, while one step's requests are admitted.
pub(super) struct Load {
    hypotheses: usize,
    prompt_rows: usize,
    requests: usize,
    /// The running hypotheses of each group.
    groups: BTreeMap<GroupId, usize>,
    most_requests: usize,
    most_prompt_rows: usize,
    most_hypotheses: usize,
    /// Of one group that is not short.
    most_group_hypotheses: usize,
}

impl Load {
    pub fn add(&mut self, request: &Request, prompt_rows: usize) {
        self.hypotheses += request.most_hypotheses();
        self.prompt_rows += prompt_rows;
        self.requests += 1;
        *self.groups.entry(request.group).or_default() += request.most_hypotheses();
    }

    fn of_group(&self, request: &Request) -> usize {
        self.groups.get(&request.group).copied().unwrap_or(0)
    }

    fn has_room_for(&self, request: &Request, account: &Account) -> bool {
        let hypotheses = self.hypotheses + request.most_hypotheses();
        if self.requests == 0 {
            return true;
        }
        if account.is_short() || self.of_group(request) == 0 {
            return hypotheses <= OVERBOOKING * self.most_hypotheses;
        }
        hypotheses <= self.most_hypotheses
            && self.of_group(request) < self.most_group_hypotheses
            && self.prompt_rows < self.most_prompt_rows
            && self.requests < self.most_requests
    }
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn push_back(&mut self, mut requests: Vec<Request>) {
        // Starting the longest first lets the last ones end together.
        requests.sort_by_key(|request| std::cmp::Reverse(request.source.len()));
        self.insert(self.jobs.len(), requests);
    }

    /// For a request that was suspended.
    pub fn push_front(&mut self, request: Request) {
        self.insert(0, vec![request]);
    }

    fn insert(&mut self, place: usize, requests: Vec<Request>) {
        if !requests.is_empty() {
            let rows = requests.iter().map(Request::pending_rows).sum();
            self.jobs.insert(place, Waiting { requests: requests.into(), rows });
        }
    }

    /// The first waiting request of each job.
    pub fn heads(&self) -> impl Iterator<Item = &Request> {
        self.jobs.iter().map(Waiting::next)
    }

    pub fn hypotheses(&self) -> usize {
        self.jobs.iter().map(|job| job.requests.len() * job.next().most_hypotheses()).sum()
    }

    /// Whether all jobs and `others` belong to the same group.
    pub fn is_of_one_group(&self, others: impl Iterator<Item = GroupId>) -> bool {
        let mut groups = others.chain(self.heads().map(|request| request.group));
        groups.next().is_none_or(|first| groups.all(|group| group == first))
    }

    /// Enters a step's shares in the accounts.
    pub fn charge(&mut self, running: &[Request]) {
        self.steps += 1;
        for request in running {
            let account = self.accounts.entry(request.group).or_default();
            account.served_rows += request.rows();
            if request.share > 0 {
                account.last_step = self.steps;
            }
        }
    }

    /// Takes out the requests of the jobs that are `unwanted`.
    pub fn remove(&mut self, unwanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let jobs = self.jobs.extract_if(.., |job| unwanted(job.next()));
        jobs.flat_map(|job| job.requests).collect()
    }

    /// Opens and closes accounts, and counts what each group still needs.
    pub fn update_accounts(&mut self, running: &[Request]) {
        self.accounts.values_mut().for_each(|account| account.pending_rows = 0);
        let waiting = self.jobs.iter().map(|job| (job.next().group, job.rows));
        let running = running.iter().map(|request| (request.group, request.pending_rows()));
        for (group, rows) in waiting.chain(running) {
            self.accounts.entry(group).or_default().pending_rows += rows.max(1);
        }
        self.accounts.retain(|_, account| account.pending_rows > 0);
    }

    /// The load that `running` makes, and the most that may be added to it before the next step.
    pub fn load(&self, running: &[Request], limits: &Limits) -> Load {
        let mut load = Load {
            hypotheses: 0,
            prompt_rows: 0,
            requests: 0,
            groups: BTreeMap::new(),
            most_requests: limits.outputs,
            most_prompt_rows: limits.rows,
            most_hypotheses: limits.outputs,
            most_group_hypotheses: limits.group_hypotheses,
        };
        for request in running {
            let tokens = request.demand().tokens;
            // One long prompt leaves room for others to start beside it.
            load.add(request, if tokens > 1 { tokens.min(limits.rows / 2) } else { 0 });
        }
        let shortest = self.jobs.iter().min_by_key(|job| job.requests.len());
        if let Some(job) = shortest.filter(|job| !job.next().source.is_empty()) {
            let beams = job.next().most_hypotheses();
            let more = limits.sentences_to_start(running.len(), job.requests.len(), beams);
            load.most_requests = running.len() + more;
            // Sources are encoded between two steps, which a short group would wait for.
            let short_groups = self.accounts.values().filter(|account| account.is_short()).count();
            if short_groups > 0 && self.accounts.len() > 1 {
                load.most_prompt_rows = limits.shared_rows;
                // More than that would not get their turns meanwhile.
                load.most_group_hypotheses = limits.rows_beside(short_groups);
            } else {
                load.most_prompt_rows = limits.source_rows;
            }
        }
        load
    }

    /// The job whose request starts next, if there is room for any. The group with the fewest
    /// running hypotheses goes first, so that no caller queues behind another's corpus. Within a
    /// group the job with the fewest inputs left does, so that second tries overtake first ones.
    pub fn choose(
        &self,
        load: &Load,
        may_start: impl Fn(&Request) -> bool,
    ) -> Option<(usize, &Request)> {
        let eligible = self.jobs.iter().enumerate().filter(|(_, job)| {
            load.has_room_for(job.next(), &self.accounts[&job.next().group])
                && may_start(job.next())
        });
        let group =
            eligible.clone().min_by_key(|(_, job)| load.of_group(job.next()))?.1.next().group;
        let own = eligible.filter(|(_, job)| job.next().group == group);
        own.min_by_key(|(_, job)| job.requests.len()).map(|(index, job)| (index, job.next()))
    }

    /// Takes the request that [`Self::choose`] chose.
    pub fn take(&mut self, job: usize) -> Request {
        let request = self.jobs[job].requests.pop_front().expect("no job is empty");
        self.jobs[job].rows -= request.pending_rows();
        if self.jobs[job].requests.is_empty() {
            self.jobs.remove(job);
        }
        request
    }
}
