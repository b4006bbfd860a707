//! `tunefleet openapi`.

use super::output::print;
use crate::error::Error;
use crate::http;

#[derive(clap::Args)]
#[command(after_help = "A scheduler serves the same document at /openapi.json.\n\n\
                        Example:\n  tunefleet openapi > openapi.json")]
pub(super) struct Openapi {}

impl Openapi {
    pub(super) fn run(self) -> Result<(), Error> {
        print(http::document()).map(drop)
    }
}
