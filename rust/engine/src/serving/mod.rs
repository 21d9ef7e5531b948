//! Serves requests from any thread. Each model has one thread of its own, the driver, which runs
//! the scheduler while there is work and sleeps otherwise. Callers only submit and wait.

mod admission;
mod batch;
mod cpu;
mod drafting;
mod driver;
mod executor;
mod inbox;
mod inspection;
mod job;
mod lanes;
mod loading;
mod model;
mod planned_checkpoints;
mod policy;
mod request;
mod scheduler;
mod side_work;
mod turns;

pub use cpu::{DefaultThreads, default_threads, instruction_set};
pub use inspection::{
    HeaderPreview, ModelInfo, Preview, inspect, preview, preview_config, preview_header,
};
pub use job::{Job, Outcome};
pub use loading::{LoadOptions, LoadedInfo};
pub use model::Model;
pub use request::{Evaluation, Input};

pub use crate::search::{FinishReason, Generated};
pub use side_work::SideWork;
