//! The block, the grid and the shared memory. The dialects differ most here.

use super::draft::{Draft, list, number_or_quoted};
use super::json::{Field, JsonObject, Refusal};
use super::space::Tunables;
use crate::expr::{self, Expr};

const AXES: [&str; 3] = ["X", "Y", "Z"];
/// Whether a `GlobalSize` of each type counts threads rather than blocks.
const SIZE_TYPES: [(&str, bool); 3] = [("OpenCL", true), ("CUDA", false), ("Vulkan", false)];

struct LaunchReader<'a> {
    names: Vec<&'a str>,
    draft: &'a mut Draft,
}

/// Gives the sides of Kernel Tuner's `ProblemSize`, where the file has one.
pub(super) fn read(
    kernel: &mut JsonObject,
    is_cuda: bool,
    tunables: &Tunables,
    draft: &mut Draft,
) -> Result<Option<Vec<String>>, Refusal> {
    let mut reader = LaunchReader { names: tunables.names(), draft };
    let block = reader.sides(kernel.required("LocalSize")?)?;
    reader.set("block", &block);
    let counts_threads = kernel.optional("GlobalSizeType", |field| field.choice(&SIZE_TYPES))?;
    let problem_size = kernel.take("ProblemSize").map(|field| reader.problem(field, kernel, &block)).transpose()?;
    if problem_size.is_none() {
        let mut grid = reader.sides(kernel.required("GlobalSize")?)?;
        if counts_threads.unwrap_or(!is_cuda) {
            for (side, threads) in grid.iter_mut().zip(&block) {
                *side = format!("ceil({} / {})", grouped(side), grouped(threads));
            }
        }
        if counts_threads.is_none() {
            let unit = if is_cuda { "blocks" } else { "threads" };
            reader.draft.note(format!("There is no GlobalSizeType, so GlobalSize is taken to count {unit}."));
        }
        reader.set("grid", &grid);
    }
    let shared_bytes = kernel.optional("SharedMemory", |field| reader.expression(field))?;
    reader.draft.shared_bytes.extend(shared_bytes.filter(|bytes| bytes != "0").as_deref().map(grouped));
    Ok(problem_size)
}

impl LaunchReader<'_> {
    fn set(&mut self, key: &str, sides: &[String]) {
        self.draft.set(key, toml_list(sides));
    }

    fn problem(&mut self, field: Field, kernel: &mut JsonObject, block: &[String]) -> Result<Vec<String>, Refusal> {
        let (written, refusal) = (field.json.as_array().map_or(1, Vec::len), field.mismatch("one to three sizes"));
        let sizes = self.expressions(field.items())?;
        if sizes.len() != written || !(1..=AXES.len()).contains(&written) {
            return Err(refusal);
        }
        let mut divisors = Vec::new();
        for (index, axis) in AXES.iter().enumerate().take(sizes.len()) {
            let mut factors = self.expressions(kernel.items(&format!("GridDiv{axis}")))?;
            if factors.is_empty() {
                factors.push(block.get(index).map_or("1", String::as_str).to_owned());
            }
            divisors.push(toml_list(&factors));
        }
        self.set("problem_size", &sizes);
        self.draft.set("grid_div", list(divisors));
        if kernel.take("GlobalSize").is_some() {
            self.draft.note("The grid comes from ProblemSize and GridDiv*. GlobalSize is ignored, as in Kernel Tuner.");
        }
        Ok(sizes)
    }

    /// X, Y and Z, without the ones at the end that are 1.
    fn sides(&mut self, field: Field) -> Result<Vec<String>, Refusal> {
        let mut object = field.object()?;
        let mut sides = vec![self.expression(&object.required(AXES[0])?)?];
        for axis in &AXES[1..] {
            sides.push(object.optional(axis, |field| self.expression(field))?.unwrap_or_else(|| "1".to_owned()));
        }
        sides.truncate(1 + sides.iter().rposition(|side| side != "1").unwrap_or(0));
        object.finish(self.draft);
        Ok(sides)
    }

    fn expressions(&mut self, fields: Vec<Field>) -> Result<Vec<String>, Refusal> {
        fields.iter().map(|field| self.expression(field)).collect()
    }

    fn expression(&mut self, field: &Field) -> Result<String, Refusal> {
        let text = field.expression()?;
        if let Err(error) = Expr::parse(&text).and_then(|expr| expr.check_names(&self.names)) {
            self.draft.obstacle(field.refusal(error.message + "."));
        }
        Ok(text)
    }
}

fn toml_list(expressions: &[String]) -> String {
    list(expressions.iter().map(|text| number_or_quoted(text)))
}

/// An expression in a form that can stand inside another.
fn grouped(text: &str) -> String {
    match text {
        _ if text.chars().all(|c| c.is_alphanumeric() || c == '_') => text.to_owned(),
        _ if text.contains('#') => format!("({})", expr::evenly_spaced(text)),
        _ => format!("({text})"),
    }
}
