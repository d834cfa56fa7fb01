//! The info keys that tune a file. A value that cannot be used is ignored, as MPI asks of hints.

use pmrt_mpi::info::Info;

/// Whether to use a technique.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Switch {
    #[default]
    Automatic,
    Enable,
    Disable,
}

impl Switch {
    pub const ALL: [Switch; 3] = [Switch::Automatic, Switch::Enable, Switch::Disable];

    fn name(self) -> &'static str {
        ["automatic", "enable", "disable"][self as usize]
    }

    fn parse(text: &str) -> Option<Switch> {
        Switch::ALL.into_iter().find(|switch| text.eq_ignore_ascii_case(switch.name()))
    }

    /// The decision, given what would be chosen automatically.
    pub fn or(self, automatic: bool) -> bool {
        self == Switch::Enable || (self == Switch::Automatic && automatic)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hints {
    pub aggregators: usize,
    /// The bytes of the file that an aggregator handles in one round.
    pub window: usize,
    pub aggregate_reads: Switch,
    pub aggregate_writes: Switch,
    pub sieve_reads: Switch,
    pub sieve_writes: Switch,
    pub permissions: Option<u32>,
}

impl Hints {
    /// Writes to one file take turns in the kernel, so more aggregators gain nothing.
    const AGGREGATORS: usize = 4;
    const WINDOW: usize = 1 << 20;
    const LARGEST_WINDOW: usize = 1 << 30;

    pub fn new(ranks: usize) -> Hints {
        Hints {
            aggregators: ranks.min(Hints::AGGREGATORS),
            window: Hints::WINDOW,
            aggregate_reads: Switch::Automatic,
            aggregate_writes: Switch::Automatic,
            sieve_reads: Switch::Automatic,
            sieve_writes: Switch::Automatic,
            permissions: None,
        }
    }

    /// Takes over the hints that `info` has a value for.
    pub fn update(&mut self, ranks: usize, info: &Info) {
        let number =
            |key| info.hint(key)?.trim().parse::<usize>().ok().filter(|&number| number > 0);
        self.aggregators = number("cb_nodes").unwrap_or(self.aggregators).min(ranks);
        self.window = number("cb_buffer_size").unwrap_or(self.window).min(Hints::LARGEST_WINDOW);
        if let Some(wanted) = info.flag("collective_buffering") {
            self.aggregate_reads = if wanted { Switch::Automatic } else { Switch::Disable };
            self.aggregate_writes = self.aggregate_reads;
        }
        for (key, switch) in self.switches() {
            *switch = info.hint(key).and_then(|text| Switch::parse(text.trim())).unwrap_or(*switch);
        }
        let permissions =
            info.hint("file_perm").and_then(|text| u32::from_str_radix(text.trim(), 8).ok());
        self.permissions = permissions.or(self.permissions);
    }

    /// The hints in force.
    pub fn to_info(mut self) -> Info {
        let buffering = [self.aggregate_reads, self.aggregate_writes] != [Switch::Disable; 2];
        let mut info = Info::new()
            .with("collective_buffering", buffering)
            .with("cb_nodes", self.aggregators)
            .with("cb_buffer_size", self.window);
        if let Some(bits) = self.permissions {
            info = info.with("file_perm", format_args!("{bits:04o}"));
        }
        self.switches().into_iter().fold(info, |info, (key, switch)| info.with(key, switch.name()))
    }

    /// These have ROMIO's names, which existing programs set.
    fn switches(&mut self) -> [(&'static str, &mut Switch); 4] {
        [
            ("romio_cb_read", &mut self.aggregate_reads),
            ("romio_cb_write", &mut self.aggregate_writes),
            ("romio_ds_read", &mut self.sieve_reads),
            ("romio_ds_write", &mut self.sieve_writes),
        ]
    }
}
