//! A plain HTTP client.

use serde_json::Value;

use crate::WAIT_TIMEOUT;

#[derive(Debug)]
pub struct HttpReply {
    pub status: u16,
    pub body: String,
}

impl HttpReply {
    /// The body of a reply that must have this status.
    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

#[track_caller]
pub fn get(url: &str) -> HttpReply {
    request("GET", url, &[], &[])
}

#[track_caller]
pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> HttpReply {
    let config =
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(WAIT_TIMEOUT));
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let mut response = config.build().new_agent().run(request.body(body).unwrap()).unwrap();
    HttpReply {
        status: response.status().as_u16(),
        body: response.body_mut().with_config().limit(u64::MAX).read_to_string().unwrap(),
    }
}
