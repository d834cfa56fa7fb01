//! The slots that a job was offered, which it hands down to the jobs that it spawns.

use anyhow::{Context, Result};
use pmrt_job::family::UNIVERSE_SIZE_VARIABLE;
use serde::{Deserialize, Serialize};

use super::allocation::variable;
use super::launcher::Wishes;
use super::list::Entry;
use crate::options::{self, Options, Variable};

const VARIABLE: &str = "PMRT_UNIVERSE";
/// The kernel takes no variable of 128 KiB.
const LONGEST_VALUE: usize = 120 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Universe {
    /// Each host's name, user and slots.
    pub hosts: Vec<(String, Option<String>, usize)>,
    /// The slots of the job and its ancestors.
    pub taken: usize,
    /// `MPI_UNIVERSE_SIZE`.
    pub size: usize,
    launcher: Wishes,
}

/// What a rank's environment holds for the pmrun that it may start.
#[derive(Serialize, Deserialize)]
struct Legacy {
    universe: Universe,
    own_name: String,
}

impl Universe {
    /// That of a job of so many `ranks`, to which these `hosts` were offered.
    pub fn new(
        options: &Options,
        hosts: Vec<(String, Option<String>, usize)>,
        ranks: usize,
    ) -> Result<Universe> {
        let inherited = options.spawned_after.map(|_| UNIVERSE_SIZE_VARIABLE);
        let stated = inherited
            .into_iter()
            .chain(["MPIEXEC_UNIVERSE_SIZE"])
            .find_map(|name| Some(options::universe_size(variable(name)?.trim()).context(name)));
        let slots = hosts.iter().map(|host| host.2).fold(0, usize::saturating_add);
        let size = options.universe_size.map_or(stated.transpose()?.flatten(), Some);
        let size = size.unwrap_or(slots.clamp(ranks, i32::MAX as usize));
        let (hosts, taken) = match &options.hosts.universe {
            Some(parents) => (parents.hosts.clone(), parents.taken),
            None => (hosts, options.spawned_after.map_or(0, |earlier| earlier + 1)),
        };
        // That of a spawned job holds its parents too.
        let size = if taken > 0 { size.max(taken + ranks) } else { size };
        Ok(Universe { hosts, taken: taken + ranks, size, launcher: options.launcher.clone() })
    }

    /// Gives a spawned job the hosts of its parent, and the way to enter them.
    pub fn inherit(options: &mut Options) -> Result<()> {
        let mut universe = Universe::default();
        if let Some(text) = variable(VARIABLE) {
            let legacy: Legacy = serde_json::from_str(&text).context(VARIABLE)?;
            (options.hosts.own_name, universe) = (Some(legacy.own_name), legacy.universe);
            options.launcher = universe.launcher.clone();
        }
        universe.taken += options.spawned_after.unwrap_or(0);
        options.hosts.universe = Some(universe).filter(|it| !it.hosts.is_empty());
        for program in &mut options.programs {
            let listed = program.host_file.as_deref().map(super::list::read_file).transpose()?;
            program.hosts.extend(listed.into_iter().flatten());
        }
        Ok(())
    }

    pub fn entries(&self) -> Vec<Entry> {
        let entry =
            |(name, user, slots)| Entry { name, user, slots: Some(slots), ..Entry::default() };
        self.hosts.iter().cloned().map(entry).collect()
    }

    /// For the ranks on the host that the job calls `own_name`.
    pub fn variables(&self, own_name: &str) -> [Variable; 2] {
        let legacy = Legacy { universe: self.clone(), own_name: own_name.into() };
        let text = serde_json::to_string(&legacy).ok().filter(|text| text.len() <= LONGEST_VALUE);
        [(VARIABLE, text.unwrap_or_default()), (UNIVERSE_SIZE_VARIABLE, self.size.to_string())]
            .map(|(name, value)| (name.into(), value.into()))
    }
}
