//! A survey as a picture, in SVG or for Graphviz.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use pmrt_plot::{Anchor, Point, Svg};

use super::survey::{Host, State, Survey};

const STATES: [State; 4] = [State::Up, State::Down, State::Damped, State::Drained];
/// Around the circle of hosts, for their names.
const MARGIN: f64 = 130.0;
const DOT: f64 = 9.0;

/// Its colour, and its dashes in SVG and in Graphviz.
fn stroke(state: State) -> (&'static str, &'static str, &'static str) {
    match state {
        State::Up => ("#009e73", "none", "solid"),
        State::Down => ("#d55e00", "8 5", "dashed"),
        State::Damped => ("#e69f00", "8 5", "dashed"),
        State::Drained => ("#777777", "2 5", "dotted"),
    }
}

/// pmrun's own host may be called anything.
fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && !"-_.:".contains(c), "_")
}

fn fill(survey: &Survey, host: &Host) -> &'static str {
    match &survey.partition {
        Some(partition) if partition.unreachable.contains(&host.name) => "#f0a070",
        _ if host.only_forwards => "white",
        _ => "#56b4e9",
    }
}

pub fn dot(survey: &Survey) -> String {
    let mut text = String::from("graph fabric {\n    node [style=filled]\n");
    for host in &survey.hosts {
        let rings = if survey.root.as_ref() == Some(&host.name) { 2 } else { 1 };
        let (name, fill) = (plain(&host.name), fill(survey, host));
        text += &format!("    \"{name}\" [fillcolor=\"{fill}\", peripheries={rings}]\n");
    }
    for link in &survey.links {
        let (a, b, (colour, _, style)) = (plain(&link.a), plain(&link.b), stroke(link.state));
        let label = if link.state == State::Up { "" } else { link.state.name() };
        text += &format!(
            "    \"{a}\" -- \"{b}\" [color=\"{colour}\", style={style}, label=\"{label}\"]\n"
        );
    }
    text + "}\n"
}

/// The hosts stand on a circle, each beside a neighbour if it can.
pub fn svg(survey: &Survey) -> String {
    let hosts = along_links(survey);
    let radius = (hosts.len() as f64 * 4.5 * DOT / TAU).max(130.0);
    let (centre, size) = (radius + MARGIN, 2.0 * (radius + MARGIN));
    let angle = |nth: usize| TAU * (nth as f64 / hosts.len() as f64 - 0.25);
    let at =
        |angle: f64, radius: f64| (centre + radius * angle.cos(), centre + radius * angle.sin());
    let places: BTreeMap<_, _> =
        hosts.iter().enumerate().map(|(nth, host)| (&host.name, at(angle(nth), radius))).collect();

    let mut svg = Svg::document(size, size);
    let heading = match (survey.job, &survey.root) {
        (Some(job), Some(root)) => {
            format!("job {job}: root {root} (ringed), epoch {}", survey.epoch)
        }
        _ => "no job on several hosts".into(),
    };
    svg.text((16.0, 24.0), Anchor::Start, &heading);
    for link in &survey.links {
        if let (Some(&from), Some(&to)) = (places.get(&link.a), places.get(&link.b)) {
            line(&mut svg, from, to, link.state, if link.forwards { 2.5 } else { 0.7 });
        }
    }
    for (nth, host) in hosts.iter().enumerate() {
        let style = |fill| format!("fill='{fill}' stroke='black'");
        if survey.root.as_ref() == Some(&host.name) {
            svg.circle(places[&host.name], DOT + 4.0, &style("white"));
        }
        svg.circle(places[&host.name], DOT, &style(fill(survey, host)));
        let anchor = match angle(nth).cos() {
            ..-0.1 => Anchor::End,
            0.1.. => Anchor::Start,
            _ => Anchor::Middle,
        };
        let (x, y) = at(angle(nth), radius + 2.6 * DOT);
        svg.text((x, y + 4.0), anchor, &host.name);
    }
    for (nth, state) in STATES.into_iter().enumerate() {
        let (x, y) = (16.0 + 110.0 * nth as f64, size - 20.0);
        line(&mut svg, (x, y), (x + 30.0, y), state, 2.5);
        svg.text((x + 36.0, y + 4.0), Anchor::Start, state.name());
    }
    svg.finish()
}

fn line(svg: &mut Svg, from: Point, to: Point, state: State, width: f64) {
    let (colour, dashes, _) = stroke(state);
    let style = format!("stroke='{colour}' stroke-width='{width}' stroke-dasharray='{dashes}'");
    svg.line(from, to, &style);
}

fn along_links(survey: &Survey) -> Vec<&Host> {
    let (mut order, mut rest): (Vec<&Host>, Vec<_>) = (Vec::new(), survey.hosts.iter().collect());
    while !rest.is_empty() {
        let last = order.last().map_or("", |host| &*host.name);
        let links = survey.links.iter().filter(|link| link.forwards);
        let beside: Vec<_> = links.filter_map(|link| link.other_end(last)).collect();
        let next = rest.iter().position(|host| beside.contains(&&*host.name));
        order.push(rest.remove(next.unwrap_or(0)));
    }
    order
}
