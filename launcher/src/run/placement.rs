//! `--bind-to` and `--map-by`: which CPUs each rank is pinned to. Unless asked, none is pinned.

use anyhow::{Context, Result, bail, ensure};

use super::options::count;
use super::topology::{Cpus, Level, parse_list};

const LEVELS: &str = "none, hwthread, core, l1cache, l2cache, l3cache, numa, socket or node";

#[derive(Default)]
pub struct Placement {
    binding: Option<Binding>,
    /// The groups that ranks are dealt to in turn.
    spread: Option<Level>,
    /// `ppr:N`: so many ranks go to one group before the next gets any.
    per_group: Option<usize>,
    /// `PE=N`: the units that one rank gets.
    width: Option<usize>,
    /// Ranks go to one host after the other, instead of filling each.
    by_node: bool,
}

enum Binding {
    Level(Level),
    /// Hydra's `user:0+1,2+3`.
    Listed(Vec<Cpus>),
}

impl Placement {
    pub fn bind_to(&mut self, text: &str) -> Result<()> {
        let text = text.to_lowercase();
        if let Some(lists) = text.strip_prefix("user:") {
            let sets = lists.split(',').map(|list| parse_list(list, '+')).collect::<Option<_>>();
            self.binding = Some(Binding::Listed(
                sets.with_context(|| format!("'{lists}' is not a list of CPUs"))?,
            ));
            return Ok(());
        }
        let mut parts = text.split([':', ',']);
        self.binding = Some(Binding::Level(level(parts.next())?));
        parts.try_for_each(|modifier| self.modify(modifier))
    }

    pub fn map_by(&mut self, text: &str) -> Result<()> {
        let text = text.to_lowercase();
        let mut parts = text.split([':', ',']).peekable();
        if parts.next_if_eq(&"ppr").is_some() {
            self.per_group = Some(count(parts.next().unwrap_or_default())?);
        }
        self.by_node = self.per_group.is_none() && parts.peek() == Some(&"node");
        // Open MPI lets the level be left out, as in `:OVERSUBSCRIBE`.
        if parts.next_if_eq(&"").is_none() {
            self.spread = Some(level(parts.next())?);
        }
        parts.try_for_each(|modifier| self.modify(modifier))
    }

    fn modify(&mut self, modifier: &str) -> Result<()> {
        let number = modifier.strip_prefix("pe=").unwrap_or(modifier);
        match modifier {
            "oversubscribe" | "nooversubscribe" | "overload-allowed" | "if-supported" | "span"
            | "hwtcpus" => {}
            _ if number.starts_with(|c: char| c.is_ascii_digit()) => {
                self.width = Some(count(number)?)
            }
            _ => bail!("unknown modifier '{modifier}'"),
        }
        Ok(())
    }

    pub fn is_by_node(&self) -> bool {
        self.by_node
    }

    /// The number of ranks on each host that `ppr` implies.
    pub fn ranks(&self, groups: impl Fn(Level) -> Vec<Cpus>) -> Option<usize> {
        Some(self.per_group? * groups(self.spread.unwrap_or(Level::Host)).len())
    }

    /// Each rank's CPUs, or `None` if they are not pinned. More ranks than units wrap around.
    pub fn assign(
        &self,
        ranks: usize,
        groups: impl Fn(Level) -> Vec<Cpus>,
    ) -> Result<Option<Vec<Cpus>>> {
        let unit = match (&self.binding, self.width) {
            (None, None) | (Some(Binding::Level(Level::Host)), _) => return Ok(None),
            (None, Some(_)) => Level::Core,
            (Some(Binding::Level(level)), _) => *level,
            (Some(Binding::Listed(sets)), _) => {
                let allowed = &groups(Level::Host)[0];
                for cpu in sets.iter().flatten() {
                    ensure!(
                        allowed.contains(cpu),
                        "--bind-to: CPU {cpu} is not among those that pmrun may use"
                    );
                }
                return Ok(Some(sets.iter().cycle().take(ranks).cloned().collect()));
            }
        };
        let spread = match self.spread {
            // A core cannot hold a rank that is several cores wide.
            Some(Level::Core | Level::Thread) if self.width.is_some() => Level::Host,
            spread => spread.unwrap_or(Level::Host),
        };
        let (homes, units) = (groups(spread), groups(unit));
        let (batch, width) = (self.per_group.unwrap_or(1), self.width.unwrap_or(1));
        let place = |rank: usize| {
            let home = &homes[rank / batch % homes.len()];
            let turn = rank / (batch * homes.len()) * batch + rank % batch;
            let near: Vec<_> = units.iter().filter(|unit| !unit.is_disjoint(home)).collect();
            (0..width.min(near.len()))
                .flat_map(|nth| near[(turn * width + nth) % near.len()])
                .copied()
                .collect()
        };
        Ok(Some((0..ranks).map(place).collect()))
    }
}

fn level(name: Option<&str>) -> Result<Level> {
    let name = name.unwrap_or_default();
    Level::named(name).with_context(|| format!("'{name}' is not one of {LEVELS}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of four cores, with one thread each.
    fn machine(level: Level) -> Vec<Cpus> {
        let width = match level {
            Level::Host => 8,
            Level::Socket => 4,
            _ => 1,
        };
        (0..8).step_by(width).map(|first| (first..first + width).collect()).collect()
    }

    fn placed(bind: &str, map: &str, ranks: usize) -> String {
        let mut placement = Placement::default();
        if !bind.is_empty() {
            placement.bind_to(bind).unwrap();
        }
        placement.map_by(map).unwrap();
        let sets = placement.assign(ranks, machine).unwrap().unwrap_or_default();
        sets.iter()
            .map(|cpus| cpus.iter().map(usize::to_string).collect::<String>())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn ranks_are_dealt_as_the_other_launchers_deal_them() {
        assert_eq!(placed("", "socket", 2), "");
        assert_eq!(placed("none", "slot:PE=2", 2), "");
        assert_eq!(placed("core", ":OVERSUBSCRIBE", 10), "0 1 2 3 4 5 6 7 0 1");
        assert_eq!(placed("core", "socket", 4), "0 4 1 5");
        assert_eq!(placed("socket", "core", 5), "0123 0123 0123 0123 4567");
        assert_eq!(placed("", "socket:PE=2", 3), "01 45 23");
        assert_eq!(placed("core:2", "core", 2), "01 23");
        assert_eq!(placed("core", "ppr:2:socket", 5), "0 1 4 5 2");
        assert_eq!(placed("user:3+5,0-1", "", 3), "35 01 35");
    }
}
