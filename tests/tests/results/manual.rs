//! Runs every `tunefleet` command that the README and the manual show, page by page and in order.

use std::fs;

use tunefleet_tests::servers::{Port, Process, TestFleet};
use tunefleet_tests::{Finished, Folder, repository};

/// The `tunefleet` commands in a page's shell blocks, without their comments.
fn commands(page: &str) -> Vec<String> {
    let blocks = page.split("```sh\n").skip(1).filter_map(|block| block.split("```").next());
    let lines = blocks.flat_map(|block| block.replace("\\\n", " ").lines().map(str::to_owned).collect::<Vec<_>>());
    lines.filter_map(|line| Some(line.strip_prefix("tunefleet ")?.split(" #").next()?.trim().to_owned())).collect()
}

/// A reader's folder: the examples, a T1 file, and the starter unless the page writes it.
fn readers_folder(commands: &[String]) -> Folder {
    let folder = Folder::default();
    std::os::unix::fs::symlink(repository().join("examples"), folder.path().join("examples")).unwrap();
    fs::copy(repository().join("tests/tests/inputs/t1/kernel_tuner.json"), folder.path().join("convolution.json"))
        .unwrap();
    folder.write("kernel.cu", "");
    if !commands.iter().any(|command| command.starts_with("init")) {
        folder.run("init").exits(0);
    }
    if commands.iter().any(|command| command.starts_with("export"))
        && !commands.iter().any(|command| command.starts_with("tune "))
    {
        folder.run("tune campaign.toml").exits(0);
    }
    folder
}

fn run_page(name: &str, commands: &[String], fleet: &TestFleet) {
    let (folder, port) = (readers_folder(commands), Port::claim());
    let mut services = Vec::new();
    let host_name = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let start = |arguments: &str| {
        let mut command = folder.command(arguments);
        command.env("TUNEFLEET_LISTEN", format!("127.0.0.1:{port}")).env("TUNEFLEET_NAMESPACE", name.replace('.', "-"));
        if arguments.starts_with("measurer") {
            command.env_remove("TUNEFLEET_LISTEN");
        }
        let mut service = Process::start(&mut command);
        service.wait_for_log(if arguments.starts_with("serve") { "leading" } else { "offer" });
        assert!(service.is_running(), "{name}: {arguments}: {}", service.log());
        service
    };
    for shown in commands {
        // Private servers stand in for the reader's, and the starter for the longer example.
        let command = shown
            .replace("amqp://broker", &fleet.broker.url())
            .replace("redis://store", &fleet.redis.url())
            .replace("localhost:7460", &format!("127.0.0.1:{port}"))
            .replace("--host gpu-node-3", &format!("--host {}", host_name.trim()))
            .replace("examples/cpu/campaign.toml", "campaign.toml");
        if command.starts_with("serve") || command.starts_with("measurer ") {
            services.push(start(&command));
            continue;
        }
        if command.contains("--server") && services.is_empty() {
            services.push(start("serve"));
        }
        let (arguments, output) =
            command.split_once(" > ").map_or((command.as_str(), None), |(left, right)| (left, Some(right)));
        let mut run = folder.command(arguments);
        run.env("TUNEFLEET_NVRTC", repository().join(".tools/nvrtc-12")).env("CUDA_VISIBLE_DEVICES", "");
        let finished = Finished::from(run.output().unwrap());
        // With no GPU, tuning a CUDA campaign can only get as far as saying so.
        let lacks_gpu = command.starts_with("tune ") && finished.stderr.contains("the `cuda` backend cannot run here");
        assert_eq!(finished.code, Some(i32::from(lacks_gpu)), "{name}: tunefleet {shown}\n{}", finished.stderr);
        output.into_iter().for_each(|file| drop(folder.write(file, &finished.stdout)));
    }
}

#[test]
#[ignore = "slow: it runs every campaign in the manual"]
fn the_commands_in_the_manual_run_with_rabbitmq_and_redis() {
    let fleet = TestFleet::default();
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut count = 0;
    for page in pages.chain([repository().join("README.md")]).filter(|page| page.extension() == Some("md".as_ref())) {
        let commands = commands(&fs::read_to_string(&page).unwrap());
        if !commands.is_empty() {
            run_page(&page.file_name().unwrap().to_string_lossy(), &commands, &fleet);
            count += commands.len();
        }
    }
    assert!(count >= 25, "only {count} commands were found");
}

#[test]
fn the_manuals_links_lead_somewhere() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain([repository().join("README.md")]).filter(|page| page.extension() == Some("md".as_ref())) {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split('`').step_by(2).collect();
        for link in
            prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
            };
            let has_heading = || {
                fs::read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(anchor.is_empty() || has_heading(), "{}: {link}", page.display());
        }
    }
}
