//! Who may use the API. Whoever can submit a campaign can run code on the measurers.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::api::ApiError;

/// The hash of the bearer token, where there is one. BLAKE3's hashes compare in constant time.
#[derive(Clone, Copy)]
pub(super) struct Authenticator(Option<blake3::Hash>);

impl Authenticator {
    pub(super) fn new(token: Option<&str>) -> Self {
        Self(token.map(|token| blake3::hash(token.as_bytes())))
    }

    pub(super) async fn check(State(guard): State<Self>, request: Request, next: Next) -> Response {
        match guard.0 {
            Some(token) if credential(&request).map(|given| blake3::hash(given.as_bytes())) != Some(token) => {
                let problem =
                    ApiError::new(StatusCode::UNAUTHORIZED, "this server needs its bearer token; set TUNEFLEET_TOKEN");
                ([(WWW_AUTHENTICATE, if is_page(&request) { "Basic realm=\"tunefleet\"" } else { "Bearer" })], problem)
                    .into_response()
            }
            None if !is_from_this_machine(request.headers()) => {
                let why = "with no token, this server answers only requests addressed to localhost, and no other site's pages";
                ApiError::new(StatusCode::FORBIDDEN, why).into_response()
            }
            _ => next.run(request).await,
        }
    }
}

fn header(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_page(request: &Request) -> bool {
    is_page_route(request.method(), request.uri().path())
}

pub(super) fn is_page_route(method: &Method, path: &str) -> bool {
    method == Method::GET && !path.starts_with("/v1/")
}

/// The token that the request gives. A browser can give it only as a Basic password, which it then attaches even to
/// requests that another site causes. So Basic is accepted for pages alone, never for the API.
fn credential(request: &Request) -> Option<String> {
    let (scheme, given) = header(request.headers(), AUTHORIZATION)?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") && is_page(request) {
        let pair = String::from_utf8(BASE64_STANDARD.decode(given.trim()).ok()?).ok()?;
        return pair.split_once(':').map(|(_, password)| password.to_owned());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| given.trim().to_owned())
}

/// Whether the request names loopback as its host, and comes from no other site. Listening on loopback is not enough: a
/// web page in the user's browser can post to it (cross-site request forgery), or point its own name at it (DNS
/// rebinding).
fn is_from_this_machine(headers: &HeaderMap) -> bool {
    let host = header(headers, HOST);
    let is_loopback = |authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    };
    host.is_none_or(|host| host.parse().is_ok_and(is_loopback))
        && header(headers, ORIGIN)
            .is_none_or(|origin| origin.strip_prefix("http://").is_some_and(|origin| Some(origin) == host))
}
