//! Axes that start at zero and have round ticks.

/// A whole number of steps, each 1, 2 or 5 times a power of ten.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    step: f64,
    steps: u32,
}

impl Scale {
    /// The finest that reaches `most` in at most `steps`.
    pub fn covering(most: f64, steps: u32) -> Scale {
        let least = most.max(1e-9) / f64::from(steps);
        let power = 10f64.powf(least.log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|&step| step >= least);
        let step = step.unwrap_or(10.0 * power);
        Scale { step, steps: ((most / step).ceil() as u32).clamp(1, steps) }
    }

    pub fn top(self) -> f64 {
        self.step * f64::from(self.steps)
    }

    pub fn ticks(self) -> impl Iterator<Item = f64> {
        (0..=self.steps).map(move |nth| f64::from(nth) * self.step)
    }

    /// How many it takes to tell the ticks apart.
    pub fn decimals(self) -> usize {
        (-self.step.log10() - 1e-9).ceil().max(0.0) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_is_round_and_just_long_enough() {
        assert_eq!(Vec::from_iter(Scale::covering(73.0, 5).ticks()), [0.0, 20.0, 40.0, 60.0, 80.0]);
        assert_eq!(Scale::covering(0.21, 5).decimals(), 2);
        for most in (-40..60).map(|power| 1.37f64.powi(power)) {
            let scale = Scale::covering(most, 6);
            assert!(most <= scale.top() && scale.top() < most + scale.step, "{most}: {scale:?}");
        }
        assert!([0.0, f64::NAN].iter().all(|&most| Scale::covering(most, 5).top() > 0.0));
    }
}
