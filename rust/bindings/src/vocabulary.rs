//! A chat model's tokens.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use dragoman_engine as engine;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;

use crate::boundary::parse;

/// Python knows which file this is about, and says so.
fn examining<T: Send>(py: Python, work: impl FnOnce() -> engine::Result<T> + Send) -> PyResult<T> {
    py.detach(|| engine::contain(work)).map_err(|error| PyValueError::new_err(error.to_string()))
}

#[pyclass(frozen, module = "dragoman._native")]
pub struct Pieces(engine::Pieces);

#[pymethods]
impl Pieces {
    #[staticmethod]
    fn from_gguf(py: Python, path: PathBuf) -> PyResult<Option<Self>> {
        Ok(examining(py, || engine::Pieces::from_gguf(&path))?.map(Self))
    }

    #[staticmethod]
    fn from_json<'py>(py: Python<'py>, json: &[u8]) -> PyResult<(Self, Bound<'py, PyAny>)> {
        let (pieces, settings) = examining(py, || engine::Pieces::from_json(json))?;
        Ok((Self(pieces), pythonize::pythonize(py, &settings)?))
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    fn __getitem__(&self, id: usize) -> PyResult<&str> {
        let text = self.0.text(id);
        text.ok_or_else(|| PyIndexError::new_err(format!("there is no token {id}")))
    }

    #[pyo3(signature = (spelling, *, control, literal))]
    fn vocabulary(
        &self,
        spelling: &Bound<PyAny>,
        control: HashMap<u32, String>,
        literal: HashMap<u32, String>,
    ) -> PyResult<Vocabulary> {
        let (py, spelling) = (spelling.py(), parse(spelling)?);
        Ok(Vocabulary(examining(py, || self.0.vocabulary(spelling, &control, &literal))?.into()))
    }

    fn describe(
        &self,
        settings: &Bound<PyAny>,
        hidden: HashSet<String>,
        separator: &str,
    ) -> PyResult<String> {
        let (py, settings) = (settings.py(), parse(settings)?);
        examining(py, || self.0.describe(settings, &hidden, separator))
    }
}

#[pyclass(frozen, module = "dragoman._native")]
pub struct Vocabulary(pub Arc<engine::Vocabulary>);

#[pymethods]
impl Vocabulary {
    fn token_bytes(&self, token: u32) -> &[u8] {
        self.0.bytes(token)
    }

    #[getter]
    fn longest(&self) -> usize {
        self.0.longest()
    }
}
