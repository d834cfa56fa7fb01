//! One round of asking the ranks of this host what they wait for.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pmrt_job::JobBlock;
use pmrt_job::wait_report::WaitReport;
use pmrt_stacks::{Images, Owner, Process};

/// How long [`Inquiry::ask`] waits for the next answer.
const PATIENCE: Duration = Duration::from_millis(200);

pub struct Inquiry {
    number: u64,
    answers: Vec<Option<WaitReport>>,
    images: Images,
}

impl Inquiry {
    pub fn open(block: &JobBlock) -> Inquiry {
        let number = block.announcements().open_inquiry();
        block.rouse_all();
        Inquiry { number, answers: vec![None; block.size()], images: Images::default() }
    }

    /// Waits for the answers of `ranks` as long as they keep coming.
    pub fn ask(block: &JobBlock, ranks: &[usize]) -> BTreeMap<usize, WaitReport> {
        let (mut answers, mut heard) = (BTreeMap::new(), Instant::now());
        let mut inquiry = None;
        while answers.len() < ranks.len() && heard.elapsed() < PATIENCE {
            let inquiry = inquiry.get_or_insert_with(|| Inquiry::open(block));
            std::thread::sleep(Duration::from_millis(1));
            for &rank in ranks {
                if !answers.contains_key(&rank)
                    && let Some(answer) = inquiry.answer(block, rank)
                {
                    answers.insert(rank, answer.clone());
                    heard = Instant::now();
                }
            }
        }
        answers
    }

    /// The rank's answer, once all of its resting threads have given it. One that has been woken
    /// since it answered has to answer again, and one with a message on the wire has to wait.
    pub fn answer(&mut self, block: &JobBlock, rank: usize) -> Option<&WaitReport> {
        let cell = block.rank(rank);
        let holds = |report: &WaitReport| {
            let pulse = cell.wait_state.pulse();
            report.inquiry >= self.number
                && (report.spell, report.reporters) == (pulse.spell, pulse.resting as usize)
                && cell.door.bell.is_in(report.epoch)
                && cell.traffic.is_drained()
        };
        let answer = &mut self.answers[rank];
        if !answer.as_ref().is_some_and(holds) {
            *answer = block.statement(rank).read().filter(holds);
            for wait in answer.iter_mut().flat_map(|report| &mut report.waits) {
                if !wait.lacks_credit
                    && wait.stack.native.iter().any(|frame| Owner::is_python(&frame.object))
                    && let Some(process) = cell.pid().and_then(Process::open)
                {
                    process.add_python(&mut self.images, &mut wait.stack);
                }
            }
        }
        answer.as_ref()
    }
}
