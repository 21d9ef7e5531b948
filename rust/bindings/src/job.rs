//! Running jobs and their results.

use dragoman_engine::{self as engine, FinishReason};
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::boundary::{raise, wait};

#[pyclass(frozen, get_all, module = "dragoman._native")]
pub struct Hypothesis {
    tokens: Vec<u32>,
    logprobs: Vec<f32>,
    top_logprobs: Vec<Vec<(u32, f32)>>,
    /// Floats as bytes, which make one Python object and need no numpy.
    alignment: Vec<u8>,
    text: String,
    finish_reason: &'static str,
}

impl From<engine::Generated> for Hypothesis {
    fn from(generated: engine::Generated) -> Self {
        let engine::Generated { tokens, logprobs, top_logprobs, alignment, text, finish_reason } =
            generated;
        let alignment = alignment.into_iter().flat_map(f32::to_ne_bytes).collect();
        let finish_reason = match finish_reason {
            FinishReason::Stop => "stop",
            FinishReason::Length => "length",
            FinishReason::Cancelled => "cancelled",
        };
        Self { tokens, logprobs, top_logprobs, alignment, text, finish_reason }
    }
}

#[pyclass(frozen, get_all, module = "dragoman._native")]
pub struct Outcome {
    hypotheses: Vec<Py<Hypothesis>>,
    values: Option<Py<PyArray2<f32>>>,
    prompt_tokens: usize,
    cached_tokens: usize,
    drafted_tokens: usize,
    accepted_tokens: usize,
    prompt_seconds: f64,
    generation_seconds: f64,
    first_token_seconds: f64,
}

impl Outcome {
    fn new(py: Python, outcome: engine::Outcome) -> PyResult<Py<Self>> {
        // Only an evaluation makes an array, so that generating never imports numpy.
        let values = outcome.hypotheses.is_empty().then(|| {
            let shape = (outcome.values.len() / outcome.columns, outcome.columns);
            Array2::from_shape_vec(shape, outcome.values)
                .expect("whole rows")
                .into_pyarray(py)
                .unbind()
        });
        let hypotheses = outcome
            .hypotheses
            .into_iter()
            .map(|generated| Py::new(py, Hypothesis::from(generated)));
        let outcome = Self {
            hypotheses: hypotheses.collect::<PyResult<_>>()?,
            values,
            prompt_tokens: outcome.prompt_tokens,
            cached_tokens: outcome.cached_tokens,
            drafted_tokens: outcome.drafted_tokens,
            accepted_tokens: outcome.accepted_tokens,
            prompt_seconds: outcome.prompt_time.as_secs_f64(),
            generation_seconds: outcome.generation_time.as_secs_f64(),
            first_token_seconds: outcome.first_token_time.as_secs_f64(),
        };
        Py::new(py, outcome)
    }
}

#[pyclass(frozen, weakref, module = "dragoman._native")]
pub struct Job {
    job: engine::Job,
    outcomes: PyOnceLock<Vec<Py<Outcome>>>,
}

impl From<engine::Job> for Job {
    fn from(job: engine::Job) -> Self {
        Self { job, outcomes: PyOnceLock::new() }
    }
}

#[pymethods]
impl Job {
    fn wait(&self, py: Python) -> PyResult<&Vec<Py<Outcome>>> {
        self.outcomes.get_or_try_init(py, || {
            let outcomes =
                wait(py, |patience| self.job.wait(patience)).inspect_err(|_| self.cancel())?;
            outcomes.into_iter().map(|outcome| Outcome::new(py, outcome)).collect()
        })
    }

    fn is_done(&self) -> PyResult<bool> {
        self.job.is_done().map_err(raise)
    }

    fn read(&self, py: Python) -> PyResult<Option<(Vec<u32>, String)>> {
        wait(py, |patience| self.job.read(patience)).inspect_err(|_| self.cancel())
    }

    fn cancel(&self) {
        self.job.cancel();
    }
}
