//! Puts a question to all hosts of a job, through the socket of its pmrun or deputy on this host.
//!
//! The question is one line of JSON, and so is each host's answer.

use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use pmrt_job::JobId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::address;

/// How long a host is waited for.
pub const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// For a `JobStatus`.
    Status,
    /// For a `Glance`.
    Glance,
    /// For each rank's `Standing`, with its number.
    Standings,
    /// For a `FabricView`. The host that is asked answers first, and needs no other for that.
    Fabric,
    /// For the same, after the link between two hosts has been taken out of use, or back.
    Drain { ends: [usize; 2], is_drained: bool },
}

/// The answers of those hosts of `job` that give one in time.
pub fn ask<T: DeserializeOwned>(job: JobId, question: Question) -> Result<Vec<T>> {
    Ok(answers(job, question)?.collect())
}

/// The same, as they come.
pub fn answers<T: DeserializeOwned>(
    job: JobId,
    question: Question,
) -> Result<impl Iterator<Item = T>> {
    let mut socket = address::connect_to_job(job).context("cannot ask the job's other hosts")?;
    socket.set_read_timeout(Some(PATIENCE + PATIENCE / 2))?;
    socket.write_all((serde_json::to_string(&question)? + "\n").as_bytes())?;
    let lines = BufReader::new(socket).split(b'\n').map_while(Result::ok);
    Ok(lines.filter_map(|line| serde_json::from_slice::<Option<T>>(&line).ok()?))
}
