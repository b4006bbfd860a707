//! A task's inputs and right outputs, and what happens before and after each checked call.
//!
//! It lives where the memory can be reached: in the measurer for `c`, and in the GPU's child for `cuda`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tunefleet_common::spec::{Access, Argument, ArgumentChecks, ExpectedFile, Fill, Kernel, Tolerance};

use super::inputs::{Inputs, wrong};
use super::pages::Pages;
use super::tolerance::default_relative;
use super::{Layout, Memory, Output, Probe, Region, element};
use crate::halt::Halt;

/// A probe's inputs are kept if they are this small, and are otherwise generated again each time.
const MAX_KEPT_INPUT_BYTES: usize = 64 << 20;
/// Inputs are perturbed by half the relative tolerance, but by no more than this, which is about one step of `bf16`.
const MAX_PERTURBATION: f64 = 4e-3;

/// The part of a [`Kernel`] that says how it is checked.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CheckSpec {
    pub(crate) arguments: Vec<Argument>,
    argument_checks: Vec<ArgumentChecks>,
    tolerance: Tolerance,
}

impl CheckSpec {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let Kernel { arguments, argument_checks, tolerance, .. } = kernel;
        Self { arguments: arguments.clone(), argument_checks: argument_checks.clone(), tolerance: *tolerance }
    }

    pub(super) fn checks_of(&self, position: usize) -> ArgumentChecks {
        self.argument_checks.iter().find(|checks| checks.position == position).cloned().unwrap_or_default()
    }

    fn tolerance_of(&self, position: usize) -> Tolerance {
        let (own, tasks) = (self.checks_of(position).tolerance, self.tolerance);
        Tolerance { relative: own.relative.or(tasks.relative), absolute: own.absolute.or(tasks.absolute) }
    }
}

/// One call on a probe.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Step {
    /// The reference's output becomes the right one.
    Accept(Probe),
    /// The reference runs on the probe under the perturbation of this number, which shows the ill-conditioned elements.
    Widen(Probe, u8),
    /// The reference runs again with other bytes around the buffers. It fails if its output changes, since it has then
    /// read out of bounds.
    OtherGuards(Probe),
    /// A candidate's output is compared.
    Check(Probe),
}

impl Step {
    pub(crate) fn calls_reference(self) -> bool {
        !matches!(self, Self::Check(_))
    }
}

/// What is known of a probe that the reference has run on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ProbeStatus {
    /// The fraction of the outputs' elements that are finite, and so are compared.
    pub(super) coverage: f64,
    pub(super) is_widened: bool,
}

struct AcceptedProbe {
    inputs: Option<Inputs>,
    outputs: Vec<Output>,
    status: ProbeStatus,
}

pub(crate) struct Verifier {
    spec: CheckSpec,
    pub(crate) layout: Layout,
    inputs: Inputs,
    /// The content of each `expected` file, under its argument's position.
    expected: BTreeMap<usize, Pages>,
    /// The id of the binary that gave `outputs`, once there are any.
    reference: Option<u64>,
    /// The right outputs for the task's own inputs.
    outputs: Vec<Output>,
    probes: BTreeMap<Probe, AcceptedProbe>,
}

impl Verifier {
    pub(crate) fn new(spec: CheckSpec, layout: Layout, fetch: element::Fetch<'_>) -> Result<Self, Halt> {
        let mut expected = BTreeMap::new();
        for (position, region) in layout.regions.iter().enumerate() {
            if let Some(ExpectedFile { hash, offset }) = spec.checks_of(position).expected {
                let mut bytes = Pages::zeroed(region.bytes.len())?;
                element::fill(region.argument.element, &Fill::File { hash, offset }, &mut bytes, fetch)?;
                expected.insert(position, bytes);
            }
        }
        let inputs = Inputs::generate(&layout, fetch)?;
        Ok(Self { spec, layout, inputs, expected, reference: None, outputs: Vec::new(), probes: BTreeMap::new() })
    }

    /// The whole block before a call on the task's own inputs.
    pub(crate) fn image(&self) -> &[u8] {
        &self.inputs.0
    }

    pub(crate) fn reference(&self) -> Option<u64> {
        self.reference
    }

    pub(crate) fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// Takes what the binary with the id `reference` left in `memory` as right, unless it plainly is not. An `expected`
    /// file comes first, and where every output has one, `memory` is `None`.
    pub(crate) fn accept(&mut self, reference: u64, memory: Option<&dyn Memory>) -> Result<(), Halt> {
        (self.reference, self.outputs) = (None, Vec::new());
        self.probes.clear();
        let mut contents = BTreeMap::new();
        if let Some(memory) = memory {
            contents = self.read_outputs(&self.inputs, memory)?;
            self.require_writes(&contents)?;
        }
        for (&position, bytes) in &self.expected {
            contents.insert(position, Pages::copy_of(bytes)?);
        }
        (self.reference, self.outputs) = (Some(reference), self.outputs_from(contents, false));
        Ok(())
    }

    /// Checks a call on the task's own inputs.
    pub(crate) fn check(&self, memory: &dyn Memory) -> Result<(), Halt> {
        self.inputs.check_untouched(&self.layout, memory)?;
        self.check_outputs(memory)
    }

    /// What a call on the task's own inputs left in its outputs, one after another, if it changed nothing else.
    pub(crate) fn output_bytes(&self, memory: &dyn Memory) -> Result<Vec<u8>, Halt> {
        Ok(self.read_outputs(&self.inputs, memory)?.values().map(|bytes| &**bytes).collect::<Vec<_>>().concat())
    }

    /// Checks a call without the inputs and the guard zones, for calls that a full check follows.
    pub(crate) fn check_outputs(&self, memory: &dyn Memory) -> Result<(), Halt> {
        self.outputs.iter().try_for_each(|output| output.check(&self.layout.regions[output.region], memory))
    }

    /// The regions that are set again before a call is repeated. A workspace keeps what earlier calls left in it, as it
    /// does between timed calls.
    pub(crate) fn reset_regions(&self) -> impl Iterator<Item = &Region> {
        self.layout
            .regions
            .iter()
            .filter(|region| region.access.is_output() || region.argument.is_restored_between_calls())
    }

    pub(crate) fn status(&self, probe: Probe) -> Option<ProbeStatus> {
        self.probes.get(&probe).map(|accepted| accepted.status)
    }

    /// Puts a step's inputs into `memory`, has `call` run the kernel, and takes or checks the output. `call` gets the
    /// whole block. The caller then restores the task's own inputs.
    pub(crate) fn step(
        &mut self,
        step: Step,
        memory: &dyn Memory,
        call: impl FnOnce(&[u8]) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let (Step::Accept(probe) | Step::Widen(probe, _) | Step::OtherGuards(probe) | Step::Check(probe)) = step;
        let mut generated = None;
        let plain = match self.probes.get(&probe).and_then(|accepted| accepted.inputs.as_ref()) {
            Some(kept) => kept,
            None => generated.insert(self.inputs.for_probe(&self.layout, &self.spec, probe)?),
        };
        let varied = match step {
            Step::Widen(_, number) => {
                Some(plain.perturbed(&self.layout, &self.spec, number.into(), |input| self.perturbation(input))?)
            }
            Step::OtherGuards(_) => Some(plain.with_other_guards(&self.layout)?),
            Step::Accept(_) | Step::Check(_) => None,
        };
        let inputs = varied.as_ref().unwrap_or(plain);
        memory.write(0, &inputs.0)?;
        call(&inputs.0)?;
        let unaccepted = || Halt::Sick("a probe was used before the reference ran on it; this is a bug".to_owned());
        match step {
            Step::Check(_) => {
                inputs.check_untouched(&self.layout, memory)?;
                let mut outputs = self.probes.get(&probe).ok_or_else(unaccepted)?.outputs.iter();
                outputs.try_for_each(|output| output.check(&self.layout.regions[output.region], memory))
            }
            Step::Accept(_) => {
                let outputs = self.outputs_from(self.read_outputs(inputs, memory)?, true);
                let inputs = generated.filter(|inputs| inputs.0.len() <= MAX_KEPT_INPUT_BYTES);
                let status = ProbeStatus { coverage: self.coverage(&outputs), is_widened: false };
                self.probes.insert(probe, AcceptedProbe { inputs, outputs, status });
                Ok(())
            }
            Step::OtherGuards(_) => {
                let again = self.outputs_from(self.read_outputs(inputs, memory)?, true);
                let mut pairs = self.probes.get(&probe).ok_or_else(unaccepted)?.outputs.iter().zip(&again);
                let is_same =
                    pairs.all(|(first, again)| first.finite_count() == again.finite_count() && first.accepts(again));
                if is_same { Ok(()) } else { Err(wrong("the reference reads out of bounds".to_owned())) }
            }
            Step::Widen(..) => {
                let contents = self.read_outputs(inputs, memory)?;
                let accepted = self.probes.get_mut(&probe).ok_or_else(unaccepted)?;
                accepted.outputs.iter_mut().zip(contents.values()).for_each(|(output, bytes)| output.widen(bytes));
                accepted.status.is_widened = true;
                Ok(())
            }
        }
    }

    /// What weakens the checks, as far as the probes that have run show.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let has_random_inputs = self.spec.random_inputs().next().is_some();
        for (index, output) in self.outputs.iter().enumerate().filter(|(_, output)| !output.accepts_anything()) {
            let name = &self.spec.arguments[output.region].name;
            let tolerance = format!("relative {:.1e}, absolute {:.1e}", output.relative, output.absolute);
            let mut others = self
                .probes
                .values()
                .map(|accepted| &accepted.outputs[index])
                .filter(|other| other.finite_count() > 0)
                .peekable();
            if output.accepts_zeros() {
                warnings.push(format!(
                    "all zeros would pass as `{name}` (tolerance: {tolerance}), so a kernel that computes nothing can win; \
                     tighten `tolerance`, or give inputs that make `{name}` larger"
                ));
            } else if has_random_inputs && others.peek().is_some() && others.all(|other| output.accepts(other)) {
                warnings.push(format!(
                    "`{name}` does not depend on the inputs, within its tolerance ({tolerance}), so a kernel that ignores \
                     them can win; check `arguments`, or give the inputs a `fill` that matters"
                ));
            }
        }
        warnings
    }

    /// Each output's bytes under its position, if the call left `inputs` alone.
    fn read_outputs(&self, inputs: &Inputs, memory: &dyn Memory) -> Result<BTreeMap<usize, Pages>, Halt> {
        inputs.check_untouched(&self.layout, memory)?;
        let outputs = self.layout.regions.iter().enumerate().filter(|(_, region)| region.access.is_output());
        let read = |(position, region): (usize, &Region)| {
            let mut bytes = Pages::zeroed(region.bytes.len())?;
            memory.read(region.bytes.start, &mut bytes).map(|()| (position, bytes))
        };
        outputs.map(read).collect()
    }

    fn outputs_from(&self, contents: BTreeMap<usize, Pages>, is_probe: bool) -> Vec<Output> {
        let output = |(position, bytes): (usize, _)| {
            Output::new(
                position,
                self.spec.arguments[position].element,
                bytes,
                self.spec.tolerance_of(position),
                is_probe,
            )
        };
        contents.into_iter().map(output).collect()
    }

    /// Fails if the reference wrote nothing that another kernel could be checked against.
    fn require_writes(&self, contents: &BTreeMap<usize, Pages>) -> Result<(), Halt> {
        const ADVICE: &str = "; if the kernel adds to it, give it access = \"read-write\"";
        let mut wrote = false;
        for (&position, bytes) in contents {
            let region = &self.layout.regions[position];
            let (name, element) = (&region.argument.name, region.argument.element);
            let changed = **bytes != self.inputs.0[region.bytes.clone()];
            wrote |= changed;
            if region.access == Access::Write && !changed && !bytes.is_empty() {
                return Err(wrong(format!("nothing was written to `{name}`{ADVICE}")));
            }
            let mut numbers = bytes.chunks_exact(element.bytes()).map(|bytes| element::float(element, bytes));
            if changed && element.is_float() && numbers.all(f64::is_nan) {
                // Adding to a poison value may give a NaN with other bits.
                let advice = if region.access == Access::Write { ADVICE } else { "" };
                return Err(wrong(format!(
                    "every element of `{name}` is NaN, so nothing can be checked against it{advice}"
                )));
            }
        }
        if !wrote {
            return Err(wrong("the kernel changed no argument with access \"write\" or \"read-write\"".to_owned()));
        }
        Ok(())
    }

    /// Compared with the task's own outputs, which may have unwritten or infinite elements too.
    fn coverage(&self, outputs: &[Output]) -> f64 {
        let finite = |outputs: &[Output]| outputs.iter().map(Output::finite_count).sum::<usize>();
        finite(outputs) as f64 / finite(&self.outputs).max(1) as f64
    }

    /// The fraction by which an input is moved to find the ill-conditioned elements.
    fn perturbation(&self, input: &Region) -> f64 {
        let floats = self.outputs.iter().filter(|output| self.spec.arguments[output.region].element.is_float());
        let relative = floats.map(|output| output.relative).reduce(f64::max);
        (relative.unwrap_or_else(|| default_relative(input.argument.element)) / 2.0).min(MAX_PERTURBATION)
    }
}
