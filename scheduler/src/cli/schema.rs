//! `tunefleet schema`.

use super::output::print;
use crate::error::Error;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet schema > campaign.schema.json\n\n\
                        Editors that use Taplo then read it from a campaign's first line:\n  \
                        #:schema ./campaign.schema.json")]
pub(super) struct Schema {}

impl Schema {
    pub(super) fn run(self) -> Result<(), Error> {
        // The file is a link into docs/, because `cargo package` takes nothing from outside the crate's folder.
        print(include_str!("campaign.schema.json")).map(drop)
    }
}
