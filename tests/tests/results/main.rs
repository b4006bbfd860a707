//! Exports, reports and the manual, through the binary.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod dispatch;
mod exports;
mod manual;
mod pickers;
mod reports;
mod texts;

use tunefleet_tests::Folder;

/// A name that would run as a formula, end a comment or open a tag, if it were not kept as text.
const ODD_NAME: &str = "=1+1 */ <script>é";

/// A finished campaign of `tasks` replays, the first with an odd name and the last with no valid result.
fn tuned(tasks: u32) -> Folder {
    let folder = Folder::default();
    let mut text =
        format!("name = 'model'\nbudget.trials = {}\npolicy.search = 'random'\nstop.task_patience = 12\n", 30 * tasks);
    for task in 0..tasks {
        let time_ms = |x: u32, y: u32| (x != 3 && task + 1 < tasks).then(|| f64::from(1 + task + x * y) / 8.0);
        folder.write_recording(&format!("{task}.json"), 6, time_ms);
        let name = if task == 0 { ODD_NAME.to_owned() } else { format!("fused_conv2d_add_relu_{task}") };
        text += &format!("[[task]]\nname = '{name}'\nbackend = 'replay'\nrecording = '{task}.json'\n");
    }
    folder.write("campaign.toml", text);
    folder.run("tune campaign.toml").exits(0);
    folder
}
