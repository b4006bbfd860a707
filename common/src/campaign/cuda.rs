//! Reads how a `cuda` task is launched and timed.

use std::sync::Arc;

use super::document::{Item, Table};
use super::error::Read;
use super::keys::Section;
use super::scope::Scope;
use super::{argument, space};
use crate::expr::Expr;
use crate::spec::{BackendKind, CudaCompiler, CudaJob, Kernel, L2, Launch, ReferenceLaunch, SpaceSpec};

/// The parameters that give the block when a task names none, as in Kernel Tuner.
const BLOCK_NAMES: [&str; 3] = ["block_size_x", "block_size_y", "block_size_z"];
const LAUNCH_KEYS: [&str; 5] = ["block", "grid", "problem_size", "grid_div", "shared_memory"];

/// Whether nvcc compiles the task's function, or its reference.
pub(super) fn uses_nvcc(task: Table<'_>) -> bool {
    task.get("launcher").or(task.get("reference").and_then(|reference| reference.get("launcher"))).is_some()
        || task.get("compiler").and_then(Item::as_text) == Some("nvcc")
}

pub(super) fn read(task: Table<'_>, kernel: Kernel, scope: &Scope<'_>, space: &Arc<SpaceSpec>) -> Read<CudaJob> {
    let reader = Reader { names: space::names(scope, space) };
    let (launch, is_launcher) = (reader.launch_unless_launcher(task)?, task.get("launcher").is_some());
    let reference = task.optional("reference", |item| {
        let has_launch = LAUNCH_KEYS.iter().any(|key| item.get(key).is_some());
        // A reference that says nothing of its own launch is called as the task's function is.
        let is_own = has_launch || item.get("launcher").is_some() || (is_launcher && item.get("kernel").is_some());
        let (launch, is_launcher) = if is_own {
            let table = item.table(Section::Reference(BackendKind::Cuda))?;
            (reader.launch_unless_launcher(table)?, table.get("launcher").is_some())
        } else {
            (launch.clone(), is_launcher)
        };
        Ok(ReferenceLaunch { launch, values: space::reference_values(task, scope, space)?, is_launcher })
    })?;
    let shares_source = kernel.reference.as_ref().is_some_and(|reference| reference.source == kernel.source);
    let has_host_code = is_launcher || (shares_source && reference.as_ref().is_some_and(|how| how.is_launcher));
    let values = task.list("arguments")?.into_iter().map(|argument| argument.get("value"));
    let tuned = (0..).zip(values).filter_map(|(position, value)| Some((position, value?)));
    let tuned = tuned.filter(|(_, value)| argument::names_parameter(*value, space));
    Ok(CudaJob {
        tuned_scalars: tuned.map(|(position, value)| Ok((position, reader.expression(value)?))).collect::<Read<_>>()?,
        launch,
        reference,
        constants: constants(task, &kernel)?,
        kernel,
        l2: task.optional("l2", |item| item.choice(&[("warm", L2::Warm), ("cold", L2::Cold)]))?.unwrap_or_default(),
        kernel_tuner_macros: !is_launcher && (task.get("problem_size").is_some() || reader.has_block_names()),
        compiler: compiler(task, has_host_code)?,
        is_launcher,
        sanitize: task.optional("sanitize", Item::boolean)?.unwrap_or(false),
    })
}

fn compiler(task: Table<'_>, has_host_code: bool) -> Read<CudaCompiler> {
    let Some(item) = task.get("compiler") else {
        return Ok(if has_host_code { CudaCompiler::Nvcc } else { CudaCompiler::Nvrtc });
    };
    let compiler = item.choice(&[("nvrtc", CudaCompiler::Nvrtc), ("nvcc", CudaCompiler::Nvcc)])?;
    if has_host_code && compiler == CudaCompiler::Nvrtc {
        let problem = item.problem("a launcher is host code, which NVRTC cannot compile");
        return Err(problem.with_help("drop `compiler`: a `launcher` implies nvcc"));
    }
    Ok(compiler)
}

/// The names of the arguments that are in constant memory.
fn constants(task: Table<'_>, kernel: &Kernel) -> Read<Vec<String>> {
    let mut constants = Vec::new();
    for (item, argument) in task.list("arguments")?.into_iter().zip(&kernel.arguments) {
        let Some(memory) = item.get("memory") else { continue };
        if !memory.choice(&[("global", false), ("constant", true)])? {
            continue;
        }
        if task.get("launcher").is_some() {
            let problem = memory.problem("a launcher gets every buffer as a pointer to global memory");
            return Err(problem.with_help("drop `memory`, and copy the buffer with cudaMemcpyToSymbolAsync in it"));
        }
        item.table(Section::Argument(BackendKind::Cuda))?.required("name", r#""filter""#)?;
        constants.push(argument.name.clone());
    }
    Ok(constants)
}

struct Reader<'a> {
    /// The parameters and the sizes.
    names: Vec<&'a str>,
}

impl Reader<'_> {
    fn has_block_names(&self) -> bool {
        BLOCK_NAMES.iter().any(|name| self.names.contains(name))
    }

    fn launch_unless_launcher(&self, table: Table<'_>) -> Read<Launch> {
        if table.get("launcher").is_none() {
            return self.launch(table);
        }
        LAUNCH_KEYS.iter().find_map(|key| table.get(key)).map_or(Ok(Launch::default()), |item| {
            let problem = item.key_problem(format!("a launcher makes its own launches, so it has no `{}`", item.key));
            Err(problem.with_help("drop it, or name a __global__ function with `kernel`"))
        })
    }

    fn launch(&self, table: Table<'_>) -> Read<Launch> {
        let block = if table.get("block").is_none() && self.has_block_names() {
            BLOCK_NAMES.map(|name| if self.names.contains(&name) { name } else { "1" }.to_owned())
        } else {
            self.three(table.required("block", r#"["BLOCK_X", "BLOCK_Y"]"#)?)?
        };
        let grid = match (table.get("grid"), table.get("problem_size").or(table.get("grid_div"))) {
            (Some(grid), None) => self.three(grid)?,
            (Some(_), Some(other)) => {
                let problem = other.key_problem(format!("`grid` and `{}` both set the grid", other.key));
                return Err(problem.with_help("keep `grid`, or `problem_size` with `grid_div`"));
            }
            (None, Some(_)) => self.divided(table.required("problem_size", r#"["M", "N"]"#)?, table, &block)?,
            (None, None) => {
                let problem = table.item.problem("the kernel has no grid");
                return Err(problem.with_help(r#"add `grid = "ceil(N / BLOCK)"` in blocks, or `problem_size = "N"`"#));
            }
        };
        let shared_bytes = table.optional("shared_memory", |item| self.expression(item))?;
        Ok(Launch { block, grid, shared_bytes: shared_bytes.unwrap_or_else(|| "0".to_owned()) })
    }

    /// Kernel Tuner's rule: the problem's size over the product of the divisors, which default to the block.
    fn divided(&self, problem_size: Item<'_>, table: Table<'_>, block: &[String; 3]) -> Read<[String; 3]> {
        let mut divisors = block.clone().map(|side| format!("int({side})"));
        if let Some(item) = table.get("grid_div") {
            let is_one_product =
                dimensions(problem_size)?.len() == 1 && !items(item)?.iter().any(|item| item.is_list());
            let products = if is_one_product { vec![item] } else { dimensions(item)? };
            for (divisor, product) in divisors.iter_mut().zip(products) {
                let factors = items(product)?.into_iter().map(|item| Ok(format!("int({})", self.expression(item)?)));
                let factors = factors.collect::<Read<Vec<_>>>()?;
                *divisor = if factors.is_empty() { "1".to_owned() } else { factors.join(" * ") };
            }
        }
        let sizes = self.three(problem_size)?;
        Ok([0, 1, 2].map(|axis| format!("ceil(int({}) / ({}))", sizes[axis], divisors[axis])))
    }

    fn three(&self, item: Item<'_>) -> Read<[String; 3]> {
        let mut sides = ["1"; 3].map(str::to_owned);
        for (side, item) in sides.iter_mut().zip(dimensions(item)?) {
            *side = self.expression(item)?;
        }
        Ok(sides)
    }

    fn expression(&self, item: Item<'_>) -> Read<String> {
        let Some(text) = item.as_text() else { return item.count().map(|count| count.to_string()) };
        Expr::parse(text)
            .and_then(|expr| expr.check_names(&self.names))
            .map_err(|error| item.problem_within(&error.message, error.span.clone()).with_advice(error.help))?;
        // Without its comments, so that it can stand inside another expression.
        Ok(if text.contains(['#', '\n']) { crate::expr::evenly_spaced(text) } else { text.trim().to_owned() })
    }
}

/// A list's items, or the one value that stands in its place.
fn items(item: Item<'_>) -> Read<Vec<Item<'_>>> {
    if item.is_list() { item.list() } else { Ok(vec![item]) }
}

fn dimensions(item: Item<'_>) -> Read<Vec<Item<'_>>> {
    let sides = items(item)?;
    if (1..=3).contains(&sides.len()) {
        return Ok(sides);
    }
    Err(item
        .problem(format!("`{}` has {} dimensions", item.key, sides.len()))
        .with_help("give x, or x and y, or x, y and z"))
}
