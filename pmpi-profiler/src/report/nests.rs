//! Gives the loops of a nest their places in the user's source, and picks the main one.

use pmrt_period::{Hint, Level, lead};
use pmrt_profile::format::{NestedLoop, PathNode, Place};
use pmrt_profile::source::{Sources, Surroundings};

use super::part::timed_span;
use super::paths::{Graft, outwards};

/// A library's loop counts as the user's only if each of its runs has at least so many iterations.
const LONG_BATCH: u64 = 5;

struct Placed<'a> {
    level: &'a Level,
    /// Its calls and its time, with those of what it does only now and then.
    extent: &'a Level,
    /// The nodes of its body in the innermost frame that has them all. The header's is first.
    lines: Vec<usize>,
    /// The place of its `for`, `while` or `do`.
    statement: Option<Place>,
    /// The iterations that have gone through a copy of the body, which the compiler has made.
    peeled: u64,
    hint: Hint,
    /// What has divided it into runs has turned out to be no loop.
    is_whole: bool,
}

struct Placer<'a> {
    grafts: &'a [Graft],
    nodes: &'a [PathNode],
    sources: &'a mut Sources,
}

pub fn place(
    nest: &[Level],
    grafts: &[Graft],
    nodes: &[PathNode],
    sources: &mut Sources,
    tick: f64,
) -> Vec<NestedLoop> {
    let mut placer = Placer { grafts, nodes, sources };
    let mut placed = Vec::<Placed>::new();
    for level in nest {
        let mut inner = placer.locate(level);
        if let Some(outer) = placed.last() {
            if placer.is_only_occasional(outer, &inner) {
                inner.is_whole |=
                    outer.level.is_by_period || !level.trips.is_some_and(|it| it.are_regular());
                inner.extent = outer.extent;
                placed.pop();
            } else if placed.iter().any(|outer| outer.statement == inner.statement) {
                (inner.statement, inner.peeled, inner.is_whole) = (None, 0, false);
            }
        }
        let is_in_library = inner.statement.is_none()
            && !nodes[inner.lines[0]].own
            && placer.users_line(inner.lines[0]).is_some();
        let both_have_one = placed.last().is_some_and(|outer| outer.statement.is_some())
            && inner.statement.is_some();
        inner.hint = Hint { is_in_library, has_own_statement: both_have_one };
        placed.push(inner);
    }
    let levels: Vec<_> = placed.iter().map(|placed| placed.level.clone()).collect();
    let main = lead(&levels, |at| placed[at].hint);
    placed.iter().enumerate().map(|(at, placed)| placer.report(placed, at == main, tick)).collect()
}

impl Placer<'_> {
    fn users_line(&self, node: usize) -> Option<usize> {
        outwards(self.nodes, node).find(|&at| self.nodes[at].own)
    }

    fn surroundings(&mut self, node: usize) -> Option<Surroundings> {
        let PathNode { place, own, .. } = &self.nodes[node];
        self.sources.around(place.file.as_ref().filter(|_| *own)?, place.line?)
    }

    fn lines(&self, level: &Level) -> Vec<usize> {
        let path = |branch: &u32| {
            let frames = outwards(self.nodes, self.grafts[*branch as usize].node);
            let mut path: Vec<_> = frames.filter(|&at| self.nodes[at].call.is_none()).collect();
            path.reverse();
            path
        };
        let paths: Vec<_> = [&level.header].into_iter().chain(&level.body).map(path).collect();
        let shortest = paths.iter().map(Vec::len).min().unwrap_or(1);
        let parts = |&depth: &usize| paths.iter().any(|path| path[depth] != paths[0][depth]);
        let depth = (0..shortest).find(parts).unwrap_or(shortest - 1);
        paths.iter().map(|path| path[depth]).collect()
    }

    /// Seeks the statement around the body, and then around the calls that lead to it.
    fn locate<'a>(&mut self, level: &'a Level) -> Placed<'a> {
        let (nodes, lines) = (self.nodes, self.lines(level));
        let header = self.grafts[level.header as usize];
        // The source shows whether the user's function holds the loop. Of others, only the calls do.
        let is_shown = header.node != header.above && self.surroundings(lines[0]).is_some();
        let limit = level.reach.map_or(header.above, |reach| self.grafts[reach as usize].above);
        let callers = outwards(nodes, lines[0]).skip(1).map(|caller| vec![caller]);
        let frames = [lines.clone()].into_iter().chain(callers);
        let mut statements =
            frames.take_while(|frame| is_shown || frame[0] > limit).flat_map(|frame| {
                let each: Vec<_> =
                    frame.iter().map(|&node| self.surroundings(node).unwrap_or_default()).collect();
                let common = each[0]
                    .loops
                    .iter()
                    .filter(|line| each.iter().all(|it| it.loops.contains(line)));
                let at = |&line: &u32| {
                    (Place { line: Some(line), ..nodes[frame[0]].place.clone() }, frame[0])
                };
                common.map(at).collect::<Vec<_>>()
            });
        let (statement, frame) = statements.nth(level.is_by_period.into()).unzip();
        let is_peeled = |pair: &[u32; 2]| {
            let [copy, twin] = pair.map(|branch| self.grafts[branch as usize]);
            let is_inside = frame.is_some_and(|frame| twin.node >= frame);
            is_inside
                && copy.node == twin.node
                && twin.node != twin.above
                && nodes[twin.node].place.line.is_some()
        };
        let peels = level.peels.iter().filter(|peel| !level.is_by_period && is_peeled(&peel.0));
        let peeled = peels.map(|peel| peel.1).max().unwrap_or(0);
        // A copy that is not taken once in each run has only cut one run in two.
        let is_whole = ![0, level.runs].contains(&peeled);
        Placed { level, extent: level, lines, statement, peeled, hint: Hint::default(), is_whole }
    }

    /// Whether the outer loop is only something that the inner one does now and then.
    fn is_only_occasional(&mut self, outer: &Placed, inner: &Placed) -> bool {
        if inner.statement.is_none() || outer.level.is_by_period {
            return inner.statement.is_some() && outer.statement.is_none();
        }
        let nodes = self.nodes;
        let leads_inside =
            |line: &usize| inner.lines.iter().any(|&at| outwards(nodes, at).any(|at| at == *line));
        let is_long = inner.level.trips.is_some_and(|it| it.are_regular() && it.most >= LONG_BATCH);
        let mut others = outer.lines.iter().filter(|line| !leads_inside(line)).peekable();
        outer.statement == inner.statement
            && (nodes[inner.lines[0]].own || is_long)
            && (others.peek().is_some() || inner.peeled > 0)
            && others.all(|&line| self.surroundings(line).is_some_and(|it| it.is_conditional))
    }

    fn report(&self, placed: &Placed, main: bool, tick: f64) -> NestedLoop {
        let (level, extent, line) = (placed.level, placed.extent, placed.lines[0]);
        let named = outwards(self.nodes, line).find(|&at| self.nodes[at].place.function.is_some());
        let holder =
            &self.nodes[named.filter(|_| self.nodes[line].place.address.is_none()).unwrap_or(line)];
        let (place, inside) = match (&placed.statement, self.users_line(line)) {
            (Some(statement), _) => (statement.clone(), None),
            (_, Some(users)) if users == line => (self.nodes[line].place.clone(), None),
            (_, Some(users)) => (
                self.nodes[users].place.clone(),
                holder.place.function.clone().filter(|_| !holder.own),
            ),
            (_, None) => (holder.place.clone(), None),
        };
        let iterations = level.iterations.max(1) as f64;
        NestedLoop {
            main,
            place,
            inside,
            iterations: level.iterations + placed.peeled,
            runs: if placed.is_whole { 1 } else { level.runs },
            trips: level
                .trips
                .filter(|_| !placed.is_whole)
                .map(|trips| [trips.fewest, trips.most].map(|trips| trips + placed.peeled.min(1))),
            calls_per_iteration: extent.calls as f64 / iterations,
            iteration_seconds: extent.ticks as f64 * tick / iterations,
            mpi_fraction: (extent.ticks_in_calls as f64 / extent.ticks.max(1) as f64).min(1.0),
            start_seconds: level.start as f64 * tick,
            timeline: level
                .timeline
                .iter()
                .filter(|_| main)
                .map(|it| timed_span(it, tick))
                .collect(),
        }
    }
}
