//! What a CUDA task has beyond a kernel: how it is launched, and how it is timed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::{Checked, SpecError, require};
use super::{Access, Argument, Content, Kernel, TaskSpec};
use crate::expr::Expr;
use crate::value::{Value, Values};

/// A CUDA kernel, and how to compile and launch it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CudaJob {
    /// Its function may name parameters, as in `reduce<TYPE, BLOCK>`.
    pub kernel: Kernel,
    pub launch: Launch,
    /// Given exactly when the kernel has a reference.
    pub reference: Option<ReferenceLaunch>,
    /// The arguments that are copied to the `__constant__` variables of the same names.
    pub constants: Vec<String>,
    pub l2: L2,
    /// Whether the compiler also gets the macros that Kernel Tuner defines.
    pub kernel_tuner_macros: bool,
    /// What compiles its kernels. A launcher is always compiled by nvcc.
    #[serde(default, skip_serializing_if = "CudaCompiler::is_default")]
    pub compiler: CudaCompiler,
    /// Whether the function is host code that launches kernels itself. `launch` is then unused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_launcher: bool,
    /// The scalars whose values depend on the configuration, such as a launcher's `block_size`: each one's position
    /// in the kernel's `arguments`, which holds 0 for it, and its expression.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tuned_scalars: Vec<(usize, String)>,
    /// Whether finalists must also pass compute-sanitizer. It is no part of the task's id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sanitize: bool,
}

/// What compiles a CUDA task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CudaCompiler {
    /// Quick, and for device code only.
    #[default]
    Nvrtc,
    /// Takes a file that also holds host code.
    Nvcc,
}

impl CudaCompiler {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// A launch's geometry, as expressions over parameters and sizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    /// The block's size in threads, along x, y and z.
    pub block: [String; 3],
    /// The grid's size in blocks, along x, y and z.
    pub grid: [String; 3],
    /// The bytes of dynamic shared memory for each block.
    pub shared_bytes: String,
}

/// How the reference of a CUDA task is launched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReferenceLaunch {
    pub launch: Launch,
    /// The configuration under which the reference is compiled and launched.
    pub values: Values,
    /// Whether the reference is host code that launches kernels itself. `launch` is then unused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_launcher: bool,
}

/// What the L2 cache holds when a timed launch starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum L2 {
    /// What the launch before left there.
    #[default]
    Warm,
    /// None of the arguments.
    Cold,
}

/// One configuration's launch. No number but `shared_bytes` is zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub shared_bytes: u32,
}

impl Default for Launch {
    /// One block of one thread.
    fn default() -> Self {
        let ones = ["1"; 3].map(str::to_owned);
        Self { block: ones.clone(), grid: ones, shared_bytes: "0".to_owned() }
    }
}

impl Launch {
    /// `definitions` holds the sizes and the parameters.
    pub fn shape(&self, definitions: &Values) -> Result<Shape, String> {
        let whole = |key: &str, text: &str, min: u32| {
            let value = Expr::parse(text).and_then(|expr| expr.evaluate(definitions));
            let value = value.map_err(|error| format!("`{text}` in `{key}` has no value: {}", error.message))?;
            let fits = |number: &f64| number.fract() == 0.0 && (f64::from(min)..=f64::from(u32::MAX)).contains(number);
            value.as_f64().filter(fits).map(|number| number as u32).ok_or_else(|| {
                let hint = if matches!(value, Value::Float(_)) { "; round it with ceil()" } else { "" };
                format!("`{text}` in `{key}` is {value}, and must be a whole number from {min} to {}{hint}", u32::MAX)
            })
        };
        let three =
            |key, [x, y, z]: &[String; 3]| Ok::<_, String>([whole(key, x, 1)?, whole(key, y, 1)?, whole(key, z, 1)?]);
        Ok(Shape {
            block: three("block", &self.block)?,
            grid: three("grid", &self.grid)?,
            shared_bytes: whole("shared_memory", &self.shared_bytes, 0)?,
        })
    }

    pub(super) fn expressions(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let block = self.block.iter().map(|text| ("block", text));
        block.chain(self.grid.iter().map(|text| ("grid", text))).chain([("shared_memory", &self.shared_bytes)])
    }
}

/// The size of a GPU's constant bank.
const CONSTANT_BYTES: u64 = 64 << 10;

impl CudaJob {
    /// The value of each of `tuned_scalars`, with its position. `definitions` holds the sizes and the parameters.
    pub fn scalars(&self, definitions: &Values) -> Result<Vec<(usize, Value)>, String> {
        let evaluate = |(position, text): &(usize, String)| {
            let argument = self.kernel.arguments.get(*position).filter(|a| matches!(a.content, Content::Scalar(_)));
            let argument = argument.ok_or_else(|| format!("`{text}` is the value of no scalar"))?;
            let value = match Expr::parse(text).and_then(|expr| expr.evaluate(definitions)) {
                Ok(Value::Bool(flag)) => Value::Int(flag.into()),
                Ok(Value::Float(float)) if float.fract() == 0.0 && float.abs() < 1e15 => Value::Int(float as i64),
                Ok(value) => value,
                Err(error) => return Err(format!("`{text}` for `{}` has no value: {}", argument.name, error.message)),
            };
            let checked = Argument { content: Content::Scalar(value.clone()), ..argument.clone() }.check();
            checked.map_err(|error| format!("`{text}` for `{}` is {value}: {}", argument.name, error.message))?;
            Ok((*position, value))
        };
        self.tuned_scalars.iter().map(evaluate).collect()
    }

    pub(super) fn check(&self, task: &TaskSpec) -> Checked {
        let parameters = task.space.parameters.iter().map(|parameter| &parameter.name);
        let names: Vec<&str> = parameters.chain(task.sizes.keys()).map(String::as_str).collect();
        for (key, text) in
            self.launch.expressions().chain(self.tuned_scalars.iter().map(|(_, text)| ("arguments", text)))
        {
            let checked = Expr::parse(text).and_then(|expr| expr.check_names(&names));
            checked.map_err(|error| SpecError::new(error.message).under(key))?;
        }
        let shape = |launch: &Launch, mut values: Values| {
            values.extend(task.sizes.clone());
            self.scalars(&values).and_then(|_| launch.shape(&values)).map_err(SpecError::new)
        };
        if let Some(default) = task.default.as_ref().filter(|default| default.fits(&task.space.parameters)) {
            shape(&self.launch, default.values(&task.space.parameters)).map_err(|error| error.under("default"))?;
        }
        require(self.reference.is_some() == self.kernel.reference.is_some(), "reference", "have a launch")?;
        if let Some(ReferenceLaunch { launch, values, .. }) = &self.reference {
            shape(launch, values.clone()).map_err(|error| error.under("reference"))?;
        }
        self.check_constants()
    }

    fn check_constants(&self) -> Checked {
        let arguments = &self.kernel.arguments;
        let is_argument = |name: &String| arguments.iter().any(|argument| argument.name == *name);
        require(self.constants.iter().all(is_argument), "arguments", "include every constant")?;
        let mut bytes = 0_u64;
        for (index, argument) in arguments.iter().enumerate().filter(|(_, a)| self.constants.contains(&a.name)) {
            let (length, access) = match argument.content {
                Content::Scalar(_) => (1, Access::Read),
                Content::Buffer { length, access, .. } => (length, access),
            };
            bytes = bytes.saturating_add(length.saturating_mul(argument.element.bytes() as u64));
            require(access == Access::Read, "access", r#"be "read" for constant memory"#)
                .and(require(
                    self.tuned_scalars.iter().all(|(at, _)| *at != index),
                    "value",
                    "name no parameter in constant memory",
                ))
                .and(require(bytes <= CONSTANT_BYTES, "length", "keep constant memory within 64 KiB in all"))
                .map_err(|error| error.under(index).under("arguments"))?;
        }
        Ok(())
    }
}
