//! Where a command finds its campaigns.

use std::path::PathBuf;

use crate::access::{CampaignAccess, FolderAccess, ServerAccess};
use crate::error::Error;
use crate::journal::StateFolder;

pub(super) const DEFAULT_STATE: &str = ".tunefleet";

#[derive(Clone, clap::Args)]
pub(super) struct CampaignLocation {
    /// The state folder [default: .tunefleet]
    #[arg(long, env = "TUNEFLEET_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    /// A scheduler's URL, instead of a state folder. Several, with commas between them, are tried in turn
    #[arg(long, env = "TUNEFLEET_SERVER", value_name = "URL")]
    server: Option<String>,
    #[command(flatten)]
    token: TokenOption,
}

impl CampaignLocation {
    pub(super) fn open(self) -> Result<Box<dyn CampaignAccess>, Error> {
        // A flag wins over a variable.
        let server = match (&self.state, self.server) {
            (Some(state), Some(server)) => {
                match (is_inherited("TUNEFLEET_STATE", state), is_inherited("TUNEFLEET_SERVER", &server)) {
                    (true, false) => Some(server),
                    (false, true) => None,
                    _ => return Err(Error::BadInput("give --state or --server, not both".to_owned())),
                }
            }
            (_, server) => server,
        };
        Ok(match server {
            Some(server) => Box::new(ServerAccess::new(&server, self.token.read()?)?),
            None => Box::new(FolderAccess::open(StateFolder::new(self.state.unwrap_or_else(|| DEFAULT_STATE.into())))?),
        })
    }
}

/// Whether an option's value is its variable's, which may have been set for another command.
pub(super) fn is_inherited(variable: &str, value: impl AsRef<std::ffi::OsStr>) -> bool {
    std::env::var_os(variable).is_some_and(|set| set == value.as_ref())
}

#[derive(Clone, clap::Args)]
pub(super) struct TokenOption {
    /// The API's bearer token. Prefer the variable, since other users can read a command line
    #[arg(long, env = "TUNEFLEET_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

impl TokenOption {
    /// A secret that was made from a file often ends in a newline, and an empty one is none.
    pub(super) fn read(&self) -> Result<Option<String>, Error> {
        let token = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::BadInput("the token may hold only ASCII letters, digits and punctuation".to_owned()));
        }
        Ok(token.map(str::to_owned))
    }
}
