//! A Redis server: its connection, its key names and how it is set up.

use std::sync::Mutex;
use std::time::Duration;

use redis::io::tcp::TcpSettings;
use redis::{Client, Connection, ErrorKind, InfoDict, IntoConnectionInfo, RedisError, RedisResult};

use super::JournalError;
use crate::{Namespace, lock, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(8);

/// One connection, made when it is needed and dropped at any error. A clone has its own.
pub struct RedisServer {
    client: Client,
    namespace: Namespace,
    connection: Mutex<Option<Connection>>,
}

impl Clone for RedisServer {
    fn clone(&self) -> Self {
        Self { client: self.client.clone(), namespace: self.namespace.clone(), connection: Mutex::default() }
    }
}

impl RedisServer {
    /// Parses the URL, and does not connect yet. The error leaves out the URL, which may hold a password.
    pub fn new(url: &str, namespace: Namespace) -> Result<Self, String> {
        tls::install();
        let tuned =
            url.into_connection_info().map(|info| info.set_tcp_settings(TcpSettings::default().set_nodelay(true)));
        let client = tuned.and_then(Client::open).map_err(|_| {
            "the Redis URL is not valid; write redis://[USER:PASSWORD@]HOST[:PORT][/DB] or rediss://..., \
             with any special characters of the password percent-encoded"
        })?;
        Ok(Self { client, namespace, connection: Mutex::default() })
    }

    /// The braces put all keys in one cluster slot, as a script needs.
    pub(super) fn key(&self, name: &str) -> String {
        format!("{{{}}}:{name}", self.namespace)
    }

    pub(super) fn call<T>(&self, call: impl FnOnce(&mut Connection) -> RedisResult<T>) -> Result<T, JournalError> {
        let mut kept = lock(&self.connection);
        let answer = kept.take().map_or_else(|| self.connect(), Ok).and_then(|mut connection| {
            let answer = call(&mut connection)?;
            *kept = Some(connection);
            Ok(answer)
        });
        answer.map_err(|error| {
            let address = self.client.get_connection_info().addr();
            JournalError::Unreachable(format!("Redis at {address}: {error}{}", advice(&error)))
        })
    }

    /// Tries a repeatable call twice, since an idle connection may have died with a restart of the server.
    pub(super) fn call_with_retry<T>(
        &self,
        call: impl Fn(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, JournalError> {
        self.call(&call).or_else(|_| self.call(&call))
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
        connection.set_read_timeout(Some(COMMAND_TIMEOUT))?;
        connection.set_write_timeout(Some(COMMAND_TIMEOUT))?;
        Ok(connection)
    }

    /// A section of the server's `INFO`, which hosted servers allow even where they forbid `CONFIG`.
    fn info(&self, section: &str) -> Option<InfoDict> {
        self.call_with_retry(|connection| redis::cmd("INFO").arg(section).query(connection)).ok()
    }

    /// The bytes in use and the limit on them. `None` where there is no limit, or the server does not say.
    pub(crate) fn memory(&self) -> Option<(f64, f64)> {
        let info = self.info("memory")?;
        info.get("used_memory").zip(info.get("maxmemory").filter(|&limit: &f64| limit > 0.0))
    }

    /// The ways in which the server is set up to lose data.
    pub fn risks(&self) -> Vec<String> {
        let Some(info) = self.info("default") else {
            return vec![
                "Redis does not say how it is set up; make sure that it has `appendonly yes` and no eviction"
                    .to_owned(),
            ];
        };
        let mut risks = Vec::new();
        if info.get("aof_enabled") == Some(0) {
            risks
                .push("Redis has no append-only file (AOF), so a crash loses results; set `appendonly yes`".to_owned());
        }
        if let Some(policy) = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction") {
            risks.push(format!("Redis may lose results to eviction ({policy}); set `maxmemory-policy noeviction`"));
        }
        risks
    }
}

fn advice(error: &RedisError) -> &'static str {
    // With no password, a long command is refused as a protocol error.
    let is_login = error.kind() == ErrorKind::AuthenticationFailed
        || error.detail().is_some_and(|detail| detail.contains("unauthenticated"));
    match error.code() {
        code if is_login || code == Some("NOAUTH") => "; check the user and the password in its URL",
        Some("NOPERM") => "; give this user the rights that it lacks",
        Some("READONLY") => "; give the URL of the primary, not of a replica",
        _ => "",
    }
}
