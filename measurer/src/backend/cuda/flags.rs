//! A task's flags, which are written for nvcc or NVRTC, sorted by where they go.

use std::fmt::Write;

use tunefleet_common::spec::CudaCompiler;

/// nvcc's options that take a value, and only concern the host compiler, the linker or nvcc itself.
const HOST_OPTIONS: &str = "-Xcompiler --compiler-options -Xlinker --linker-options -Xcudafe -Xfatbin -ccbin \
                            --compiler-bindir --threads -t --machine -m --optimize -O --default-stream -default-stream";
/// The same for options that take no value, without their dashes. NVRTC has lambdas and `constexpr` anyway.
const HOST_SWITCHES: &str = "expt-relaxed-constexpr expt-extended-lambda extended-lambda g debug v verbose \
                             forward-unknown-to-host-compiler Wno-deprecated-gpu-targets allow-unsupported-compiler \
                             res-usage resource-usage Wall Wextra";
/// Options whose value NVRTC wants after a `=`, where nvcc also takes it as the next word.
const JOINED_OPTIONS: &str = "std maxrregcount ftz fmad prec-div prec-sqrt rdc diag-suppress";
/// nvcc's switches that say what kind of file to make, which is for us to choose.
const OUTPUT_SWITCHES: &str = "c compile shared cubin ptx";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Flags {
    /// For the compiler, in its own spelling.
    pub(super) options: Vec<String>,
    /// The names after `-l`.
    pub(super) libraries: Vec<String>,
    /// The folders after `-L`.
    pub(super) library_folders: Vec<String>,
    /// Those that `-arch` and `-gencode` name, such as `sm_90a`.
    architectures: Vec<String>,
    /// Directives for the top of the source. As options they would also reach the compiler's own headers, and break them.
    pub(super) preamble: String,
}

fn is_among(names: &str, word: &str) -> bool {
    word.starts_with('-') && names.split_whitespace().any(|name| name == word.trim_start_matches('-'))
}

impl Flags {
    pub(super) fn parse(flags: &[String], compiler: CudaCompiler) -> Self {
        let (mut sorted, mut words) = (Self::default(), flags.iter().map(|word| word.trim()));
        while let Some(word) = words.next() {
            let mut value_of = |names: &str| {
                let is_short = |name: &str| name.len() == 2 && (name != "-m" || word == "-m64");
                let rest = names.split_whitespace().find_map(|name| {
                    let rest = word.strip_prefix(name)?;
                    let may_be_joined = is_short(name) || name.starts_with("-i");
                    (rest.is_empty() || rest.starts_with(['=', ' ']) || may_be_joined).then_some(rest)
                })?;
                if rest.is_empty() { words.next() } else { Some(rest.trim_start_matches(['=', ' '])) }
            };
            if let Some(definition) = value_of("-D --define-macro") {
                let (name, text) = definition.split_once('=').unwrap_or((definition, "1"));
                let _ = writeln!(sorted.preamble, "#define {name} {text}");
            } else if let Some(name) = value_of("-U --undefine-macro") {
                let _ = writeln!(sorted.preamble, "#undef {name}");
            } else if let Some(folder) = value_of("-I --include-path -iquote -isystem -idirafter") {
                sorted.options.push(format!("--include-path={folder}"));
            } else if let Some(header) = value_of("-include --pre-include") {
                let _ = writeln!(sorted.preamble, "#include \"{header}\"");
            } else if let Some(value) = value_of("-arch --gpu-architecture -code --gpu-code -gencode --generate-code") {
                let names = value.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                let names = names.map(|name| name.replace("compute_", "sm_")).filter(|name| name.starts_with("sm_"));
                sorted.architectures.extend(names);
            } else if let Some(options) = value_of("-Xptxas --ptxas-options") {
                sorted.options.extend(options.split([',', ' ']).map(|option| format!("--ptxas-options={option}")));
            } else if let Some(folder) = value_of("-L --library-path") {
                sorted.library_folders.push(folder.to_owned());
            } else if word == "-lineinfo" {
                sorted.options.push(word.to_owned());
            } else if let Some(names) = value_of("-l --library") {
                sorted.libraries.extend(names.split(',').map(str::to_owned));
            } else if value_of("-cudart --cudart -x -o").is_some() || is_among(OUTPUT_SWITCHES, word) {
                continue;
            } else if let Some(value) = value_of(HOST_OPTIONS) {
                let name = HOST_OPTIONS.split_whitespace().find(|name| word.starts_with(name)).unwrap_or_default();
                sorted.options.extend((compiler == CudaCompiler::Nvcc).then(|| format!("{name}={value}")));
            } else if is_among(JOINED_OPTIONS, word) {
                sorted.options.push(format!("{word}={}", words.next().unwrap_or_default()));
            } else if compiler == CudaCompiler::Nvcc || !is_among(HOST_SWITCHES, word) {
                sorted.options.push(word.to_owned());
            }
        }
        sorted
    }

    /// What to compile for on a GPU of the architecture `own`, such as `sm_90`.
    ///
    /// To nvcc a plain `sm_80` means that GPU or any later one, since it embeds PTX. A cubin has none and would not
    /// load, so that becomes `own`. A suffix, as in `sm_90a`, asks for instructions that later GPUs lack, and stays.
    pub(super) fn architecture_on<'a>(&'a self, own: &'a str) -> &'a str {
        let number = |name: &str| name.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u32>().unwrap_or(0);
        let is_plain = |name: &str| name.ends_with(|c: char| c.is_ascii_digit());
        let named = || self.architectures.iter().map(String::as_str);
        let specific = named().find(|name| !is_plain(name) && number(name) == number(own));
        let portable = named().any(|name| is_plain(name) && number(name) <= number(own)).then_some(own);
        let same_family = named().find(|name| name.ends_with('f') && number(name) / 10 == number(own) / 10);
        specific.or(same_family).or(portable).or(named().next()).unwrap_or(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(words: &str, compiler: CudaCompiler) -> Flags {
        Flags::parse(&words.split(' ').map(str::to_owned).collect::<Vec<_>>(), compiler)
    }

    const FOR_NVCC: &str = "-O3 -DT=4 -D FAST -I /opt/a -Xcompiler -Wall -Xptxas -O2,-v --use_fast_math -std c++17 \
                            --expt-extended-lambda -m64 -maxrregcount=64 -lineinfo -lcublas -L/opt/b -c";

    #[test]
    fn flags_for_nvcc_become_flags_for_nvrtc() {
        let flags = parse(FOR_NVCC, CudaCompiler::Nvrtc);
        assert_eq!(
            flags.options.join(" "),
            "--include-path=/opt/a --ptxas-options=-O2 --ptxas-options=-v --use_fast_math -std=c++17 \
             -maxrregcount=64 -lineinfo"
        );
        assert_eq!(flags.preamble, "#define T 4\n#define FAST 1\n");
    }

    #[test]
    fn nvcc_keeps_the_host_compilers_flags_and_gets_its_libraries_apart() {
        let flags = parse(FOR_NVCC, CudaCompiler::Nvcc);
        assert_eq!(
            flags.options.join(" "),
            "-O=3 --include-path=/opt/a -Xcompiler=-Wall --ptxas-options=-O2 --ptxas-options=-v --use_fast_math \
             -std=c++17 --expt-extended-lambda -m=64 -maxrregcount=64 -lineinfo"
        );
        assert_eq!((flags.libraries, flags.library_folders), (vec!["cublas".to_owned()], vec!["/opt/b".to_owned()]));
    }

    #[test]
    fn of_several_architectures_the_one_that_suits_the_gpu_is_chosen() {
        let several = "-gencode arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_90a,code=sm_90a";
        for (words, own, wanted) in [
            (several, "sm_90", "sm_90a"),
            (several, "sm_86", "sm_86"),
            (several, "sm_100", "sm_100"),
            (several, "sm_75", "sm_80"),
            ("-arch=compute_90a", "sm_100", "sm_90a"),
            ("-arch sm_100f", "sm_103", "sm_100f"),
            ("-arch=native", "sm_90", "sm_90"),
            ("-arch=all-major", "sm_90", "sm_90"),
        ] {
            assert_eq!(parse(words, CudaCompiler::Nvrtc).architecture_on(own), wanted, "{words} on {own}");
        }
    }
}
