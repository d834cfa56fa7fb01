//! One round of asking the ranks of this host what they wait for.

use pmrt_job::JobBlock;
use pmrt_job::wait_report::WaitReport;

pub struct Inquiry {
    number: u64,
    answers: Vec<Option<WaitReport>>,
}

impl Inquiry {
    pub fn open(block: &JobBlock) -> Inquiry {
        let number = block.bulletin().open_inquiry();
        block.rouse_all();
        Inquiry { number, answers: vec![None; block.size()] }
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
        }
        answer.as_ref()
    }
}
