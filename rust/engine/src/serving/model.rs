//! The front door: checks requests on the caller's thread and hands them to the driver.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;

use super::driver::Driver;
use super::inbox::Command;
use super::job::Job;
use super::loading::{LoadOptions, Loaded, LoadedInfo, load};
use super::request::{Evaluation, GroupId, Input, Request, Summary, Task};
use super::scheduler::Scheduler;
use crate::error::{Error, Result, bail, ensure};
use crate::model::Shortlist;
use crate::reply::Parser;
use crate::search::{Beam, Bounds, Decoding, Single, check_markers, check_tokens};
use crate::text::{Vocabulary, Writer};

/// Weights, their cache and their scheduler. It works from any thread, and after a fork.
pub struct Model {
    info: Arc<LoadedInfo>,
    /// `None` once closed.
    open: Mutex<Option<(Arc<Loaded>, Driver)>>,
}

fn closed() -> Error {
    Error::Model("the model is closed".into())
}

/// A job with no group of its own name is a group by itself.
fn group_id(name: Option<&str>) -> GroupId {
    static UNNAMED: AtomicU64 = AtomicU64::new(0);
    name.map_or_else(
        || UNNAMED.fetch_add(1, Relaxed),
        |name| xxhash_rust::xxh3::xxh3_64(name.as_bytes()),
    )
}

impl Model {
    /// `proceed` is asked between tensors; its error ends the loading.
    pub fn load(
        path: &Path,
        shortlist: Option<Shortlist>,
        options: &LoadOptions,
        proceed: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<Self> {
        let (loaded, _pool) = load(path, shortlist, options, proceed)?;
        let loaded = Arc::new(loaded);
        let driver = Driver::start(&loaded)?;
        Ok(Self { info: loaded.info.clone(), open: Mutex::new(Some((loaded, driver))) })
    }

    pub fn info(&self) -> &LoadedInfo {
        &self.info
    }

    /// Continues each prompt. With a vocabulary, the results have text, and end where `parser`
    /// would stop.
    pub fn generate(
        &self,
        inputs: Vec<Input>,
        decoding: Decoding,
        vocabulary: Option<Arc<Vocabulary>>,
        parser: Option<Parser>,
    ) -> Result<Job> {
        let info = &self.info.model;
        decoding.check(info.vocabulary_size)?;
        let vocabulary = vocabulary.filter(|_| !info.has_encoder);
        let content_stops = parser.as_ref().map_or(&[][..], Parser::stops);
        check_markers("stop", content_stops)?;
        let has_content_stops = !content_stops.is_empty();
        ensure!(
            vocabulary.is_some() || !(decoding.needs_text() || has_content_stops),
            Input,
            "stop strings, grammars, reasoning and DRY need a chat model"
        );
        ensure!(
            vocabulary.is_none() || decoding.beam_size == 1,
            Input,
            "beam search gives no text; use beam_size 1"
        );
        let writer = vocabulary
            .map(|vocabulary| Writer::new(vocabulary, info.vocabulary_size, &decoding, parser))
            .transpose()?;
        let (decoding, mut writers) =
            (Arc::new(decoding), std::iter::repeat_n(writer, inputs.len()));
        self.submit(inputs, |input| {
            self.check(input, 1)?;
            let (prompt, max_tokens) = (
                input.prompt.len(),
                input.max_tokens.or(decoding.max_tokens).unwrap_or(usize::MAX),
            );
            ensure!(input.forced < prompt, Input, "the whole prompt is marked as forced");
            ensure!(max_tokens > 0, Input, "max_tokens is 0; it must be at least 1");
            let counted_from = prompt - input.forced;
            let end = counted_from.saturating_add(max_tokens).clamp(prompt + 1, info.context_size);
            let bounds = Bounds { prompt, counted_from, end };
            if decoding.beam_size > 1 {
                return Ok(Task::Beam(decoding.clone(), Beam::new(bounds)));
            }
            // Straight from the system: a generator's state would be the same in forked children.
            let seed = match input.seed.or(decoding.seed) {
                None if decoding.temperature > 0.0 => {
                    rand::TryRng::try_next_u64(&mut rand::rngs::SysRng)
                        .map_err(std::io::Error::other)?
                }
                seed => seed.unwrap_or(0),
            };
            Ok(Task::Single(
                decoding.clone(),
                Single::new(&decoding, bounds, seed, writers.next().flatten()).into(),
            ))
        })
    }

    pub fn evaluate(&self, inputs: Vec<Input>, evaluation: Evaluation) -> Result<Job> {
        self.submit(inputs, |input| {
            self.check(input, 0)?;
            Ok(Task::Evaluate(evaluation, Vec::new()))
        })
    }

    /// Gives each source to the encoder, and its final states to the head.
    pub fn summarize(&self, inputs: Vec<Input>) -> Result<Job> {
        let info = &self.info.model;
        ensure!(info.head.is_some(), Input, "this is neither an embedding model nor a reranker");
        self.submit(inputs, |input| {
            let length = input.source.len();
            let most = info.context_size;
            ensure!(input.prompt.is_empty(), Input, "this model has no decoder to read a prompt");
            ensure!(length > input.source_prompt, Input, "the text has no tokens");
            ensure!(
                length <= most,
                ContextOverflow,
                "the text has {length} tokens, but the model reads at most {most}"
            );
            check_tokens("the text", input.source.iter().copied(), info.vocabulary_size)?;
            Ok(Task::Summarize(Summary {
                second_segment: input.second_segment.unwrap_or(length),
                prompt_length: input.source_prompt,
                values: Vec::new(),
            }))
        })
    }

    /// `task` checks an input, and says what to do with it.
    fn submit(
        &self,
        inputs: Vec<Input>,
        mut task: impl FnMut(&Input) -> Result<Task>,
    ) -> Result<Job> {
        let (job, tickets) = Job::new(inputs.len());
        let group = group_id(inputs.first().and_then(|input| input.group.as_deref()));
        let request = |(input, ticket)| {
            let task = task(&input)?;
            Ok(Request::new(ticket, group, input, task))
        };
        let requests = inputs.into_iter().zip(tickets).map(request).collect::<Result<_>>()?;
        self.send(Command::Submit(requests))?;
        Ok(job)
    }

    /// The prompt must leave `room` tokens of the context free.
    fn check(&self, Input { prompt, source, .. }: &Input, room: usize) -> Result<()> {
        let info = &self.info.model;
        ensure!(info.head.is_none(), Input, "this model has no decoder to read a prompt");
        ensure!(!prompt.is_empty(), Input, "the prompt is empty");
        check_tokens("the prompt", prompt.iter().copied(), info.vocabulary_size)?;
        let (length, context) = (prompt.len(), info.context_size);
        let reply = if room > 0 { ", the reply included" } else { "" };
        ensure!(
            length + room <= context,
            ContextOverflow,
            "the prompt has {length} tokens, but the context holds {context}{reply}"
        );
        match (info.source_size.zip(info.source_vocabulary_size), source.len()) {
            (None, 0) => Ok(()),
            (None, _) => bail!(Input, "this model has no encoder to read a source"),
            (Some(_), 0) => bail!(Input, "this is a translation model, which needs a source"),
            (Some((most, _)), length) if length > most => {
                bail!(
                    ContextOverflow,
                    "the source has {length} tokens, but the model reads at most {most}"
                )
            }
            (Some((_, size)), _) => check_tokens("the source", source.iter().copied(), size),
        }
    }

    /// How many leading `tokens` are cached in a scope, and their state.
    pub fn export_cache(&self, tokens: Vec<u32>, scope: String) -> Result<(usize, Vec<u8>)> {
        self.call(move |scheduler| scheduler.export(scope, &tokens))
    }

    /// Takes what [`Self::export_cache`] gave on a model with the same fingerprint.
    pub fn import_cache(&self, tokens: Vec<u32>, bytes: Vec<u8>, scope: String) -> Result<()> {
        self.call(move |scheduler| scheduler.import(scope, &tokens, &bytes))
    }

    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Scheduler) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        let call = move |scheduler: &mut _| _ = reply.send(crate::contain(|| work(scheduler)));
        self.send(Command::Call(Box::new(call)))?;
        answer.recv().map_err(|_| closed())?
    }

    fn send(&self, command: Command) -> Result<()> {
        let mut open = self.open.lock();
        let (loaded, driver) = open.as_mut().ok_or_else(closed)?;
        if driver.is_orphan() {
            std::mem::replace(driver, Driver::start(loaded)?).stop();
        }
        driver.send(command);
        Ok(())
    }

    /// Cancels all jobs and frees the weights.
    pub fn close(&self) {
        let open = self.open.lock().take();
        if let Some((_, driver)) = open {
            driver.stop();
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.close();
    }
}
